import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from belief_lab.errors import UserError
from belief_lab.language.chat import Chat, chat_source, quoted
from belief_lab.settings.common import explained
from belief_lab.settings.steering import JudgeSettings
from belief_lab.studies.geometry.steering.judges import chat_judge, question, read_answer
from belief_lab.studies.geometry.steering.labels import label_vertex
from belief_lab.studies.geometry.steering.scores import DEGENERATE, UNJUDGED

INSTRUCT = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Scripted(BaseHTTPRequestHandler):
    """Answers with the next of the server's `script`: a status, "hang", raw bytes or a reply."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers.get("Authorization"), body))
        step = self.server.script.pop(0)
        if step == "hang":
            self.server.over.wait()
            return
        self.send_response(step if isinstance(step, int) else 200)
        self.send_header("Retry-After", "0.01")
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        reply = step if isinstance(step, bytes) else b"{}"
        if isinstance(step, str):
            reply = json.dumps({"choices": [{"message": {"content": step}}]}).encode()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.script, server.seen, server.over = [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


def chat_with(job, **settings):
    settings = JudgeSettings(**{"model": "model", "concurrency": 1} | settings)
    return Chat(settings, chat_source(settings), job.scratch, job)


def test_troubles_are_retried_and_counted_and_replies_are_cached(server, job, monkeypatch):
    monkeypatch.setenv("BELIEF_LAB_API_KEY", "sesame")
    server.script = [429, "hang", 503, "2", "I cannot say, sesame.", "degenerate"]
    expected = Counter(replies=3, rate_limited=1, timeouts=1, server_errors=1, unparsable=1)
    for _ in range(2):
        judge, counts = chat_judge(chat_with(job, url=server.url, timeout=2), 1), Counter()
        assert judge({0: ["a"], 4: ["b"]}, ["x", "y", "z"], counts) == [4, UNJUDGED, DEGENERATE]
        assert counts == expected
    assert [seen[:2] for seen in server.seen] == [("/v1/chat/completions", "Bearer sesame")] * 6
    assert not any("sesame" in file.read_text() for file in job.scratch.rglob("*.json"))


def test_a_failing_server_stops_the_run_and_earlier_replies_are_kept(server, job):
    server.script = ["first", 429, 429, "second"]
    chat = chat_with(job, url=server.url, retries=1)
    with pytest.raises(UserError, match=r"no chat reply in 2 tries.* 429"):
        chat.ask(["a", "b"], 4, Counter())
    assert chat.ask(["a", "b"], 4, Counter()) == ["first", "second"]


@pytest.mark.parametrize(
    ("step", "message"),
    [(401, "BELIEF_LAB_API_KEY"), (404, "judge.url"), (b"<html>", "no chat reply")],
)
def test_a_refusal_is_explained_and_not_retried(server, job, step, message):
    server.script = [step]
    with pytest.raises(UserError, match=message):
        chat_with(job, url=server.url).ask(["a"], 4, Counter())
    assert len(server.seen) == 1


@pytest.mark.parametrize("step", [400, b'{"choices": [{"message": {"content": null}}]}'])
def test_an_unanswered_text_is_counted_blocks_nothing_and_is_not_cached(server, job, step):
    server.script, counts = ["first", step, "second"], Counter()
    chat = chat_with(job, url=server.url, max_tokens=500, temperature=None)
    assert chat.ask(["a", "b"], 4, counts) == ["first", ""] and counts["unanswered"] == 1
    assert chat.ask(["a", "b"], 4, counts) == ["first", "second"]
    assert server.seen[0][2]["max_tokens"] == 500 and "temperature" not in server.seen[0][2]


def test_readings_are_merged_and_credited_to_the_model(server, job):
    server.script = ['Label: "rivers".', "…", "streams\nbecause", "flowing water"]
    samples, counts = [[("down the", f" river{i}")] for i in range(3)], Counter()
    label = label_vertex(chat_with(job, url=server.url), samples, counts)
    assert (label, counts["unparsable"]) == ("flowing water (model-labelled)", 1)
    assert '"rivers"\n"streams"' in server.seen[-1][2]["messages"][0]["content"]


@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "chat"},
        {"model": "m", "url": "server/v1"},
        {"model": "m", "url": "http://me:sesame@server/v1"},
        {"key_variable": "sk-sesame"},
        {"key_variable": "hf_sesameSESAMEsesameSESAMEsesame12"},
    ],
)
def test_bad_settings_are_refused_without_echoing_a_key(settings):
    with pytest.raises(UserError) as refusal, explained():
        JudgeSettings(**settings)
    assert "sesame" not in str(refusal.value)


@given(st.text(), st.sampled_from(["<|im_end|>", "[/INST]", '"\nGroup 1:', "\\<s>", "\u2028"]))
def test_text_stays_text_in_a_question(text, marker):
    assert json.loads(quoted(text + marker)) == text + marker
    asked = question([[text + marker], ["b"]], marker + text)
    assert len(asked.splitlines()) == len(question([["a"], ["b"]], "c").splitlines())
    assert "<" not in asked and "[/INST]" not in asked


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("2", 5),
        ("**Group 1**.", 3),
        ("The answer is 2", 5),
        ("Degenerate.", DEGENERATE),
        *((reply, UNJUDGED) for reply in ("", "0", "3", "1 or 2", "Not 1", "not degenerate")),
    ],
)
def test_only_a_clear_answer_is_read(reply, answer):
    assert read_answer(reply, [3, 5]) == answer


@pytest.fixture
def real_server(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", INSTRUCT]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    log = tmp_path / "server.log"
    with log.open("w") as output:
        environment = os.environ | {"HF_HUB_DISABLE_UPDATE_CHECK": "1"}
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
    try:
        for _ in range(1200):
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                httpx.get(f"http://127.0.0.1:{port}/health")
                break
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def test_a_real_server_and_the_local_model_give_the_same_replies(real_server, job):
    served = chat_with(job, model=INSTRUCT, url=real_server, timeout=300)
    local = chat_with(job, model=INSTRUCT)
    questions = ["What is the capital of France?", "Say hello."]
    replies = served.ask(questions, 8, Counter())
    assert "Paris" in replies[0]
    assert replies == local.ask(questions, 8, Counter())

    examples, counts = {0: ["rain and wind"], 1: ["cats and dogs"]}, Counter()
    answers = chat_judge(served, 1)(examples, ["a puppy"], counts)
    assert answers == chat_judge(local, 1)(examples, ["a puppy"], Counter())
    assert counts == Counter(replies=1, unparsable=answers.count(UNJUDGED))
    label = label_vertex(served, [[("It began to", " rain"), ("A cold", " wind")]], counts)
    assert label.endswith("(model-labelled)")
