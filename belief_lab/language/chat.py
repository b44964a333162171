"""Ask a chat model, on this machine or behind an OpenAI-compatible server, and keep its replies."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.errors import require
from belief_lab.language.models import ModelSource, load_model, model_source
from belief_lab.language.reader import Model
from belief_lab.runs import console
from belief_lab.runs.code import code_fingerprint
from belief_lab.runs.files import File, as_json, is_intact
from belief_lab.runs.stages import Job
from belief_lab.settings.steering import JudgeSettings

COUNTS = ("replies", "timeouts", "rate_limited", "server_errors", "unanswered", "unparsable")
TROUBLES = {429: "rate_limited", "timeout": "timeouts"}
LOCAL_BATCH = 4
LOCAL_LIBRARIES = ("torch", "transformers", "tokenizers", "transformer-lens")
LABEL_TOKENS, LONGEST_LABEL = 24, 120
CREDIT = "model-labelled"
HARMLESS = "Is a rose more like a tulip or a hammer? Answer with one word."


@dataclass(frozen=True)
class Reply:
    text: str
    troubles: dict[str, int]
    """What went wrong on the way to it."""
    refusal: str | None = None
    """Why there is no text."""


def chat_source(settings: JudgeSettings) -> ModelSource:
    if settings.url:
        asked = f"{settings.url.rstrip('/')}, {settings.max_tokens}, {settings.temperature}"
        asked += f", {settings.limit_name}"
        return ModelSource(settings.url, f"{settings.model} at {asked}")
    return model_source(str(settings.model))


def quoted(text: str) -> str:
    """Text as a one-line JSON string in which no chat template's marker can survive."""
    line = json.dumps(text, ensure_ascii=False)
    return re.sub(r"<|\[(?=[/A-Z])|[\x85\u2028\u2029]", lambda m: f"\\u{ord(m[0]):04x}", line)


def read_label(reply: str) -> str | None:
    line = reply.strip().partition("\n")[0].removeprefix("Label:").strip(" \t\r\"'`*.")
    return line[:LONGEST_LABEL] if any(map(str.isalpha, line)) else None


class Chat:
    """Replies to single questions. Each is stored in `cache` as soon as it comes."""

    def __init__(self, settings: JudgeSettings, source: ModelSource, cache: Path, job: Job) -> None:
        self.settings, self.source, self.cache, self.job = settings, source, cache, job

    def ask(self, questions: Sequence[str], tokens: int, counts: Counter[str]) -> list[str]:
        """The replies; `counts` gains their number, and the failed tries that came before them."""
        files = {question: self._file(question, tokens) for question in questions}
        replies = {q: file.read() for q, file in files.items() if is_intact(file.path)}
        missing = [question for question in files if question not in replies]
        fetch = self._from_server if self.settings.url else self._from_model
        for question, reply in zip(missing, fetch(missing, tokens), strict=True):
            replies[question] = reply
            if not reply.refusal:
                files[question].write(reply)
        if replies and all(reply.refusal for reply in replies.values()):
            [control] = fetch([HARMLESS], tokens)  # is it the texts, or the settings?
            require(
                not control.refusal,
                f"{self.settings.url} answers no question. Check judge.model, judge.max_tokens,"
                f" judge.limit_name and judge.temperature. {control.refusal}",
            )
        for reply in replies.values():
            counts.update(reply.troubles)
        counts["replies"] += len(questions)
        return [replies[question].text for question in questions]

    def _file(self, question: str, tokens: int) -> File[Reply]:
        asked = json.dumps([self._maker, tokens, question])
        name = hashlib.sha256(asked.encode()).hexdigest()
        return as_json(Reply).at(self.cache / name[:2], f"{name[2:32]}.reply")

    @cached_property
    def _maker(self) -> list[str]:
        """All that decides a reply, apart from the question and the reply's length."""
        if self.settings.url:
            return [self.source.fingerprint]
        import torch

        from belief_lab.language.generation import finished, generate

        job, code = self.job, list[Any]([load_model, generate, finished])
        device = torch.cuda.get_device_name(job.device) if job.accelerator == "cuda" else "cpu"
        software = [*map(version, LOCAL_LIBRARIES), *map(code_fingerprint, code)]
        return [self.source.fingerprint, job.precision, device, *software]

    @cached_property
    def _model(self) -> Model:
        model = load_model(self.source, self.job)
        require(
            model.tokenizer is not None and model.tokenizer.chat_template,
            f"judge.model {self.settings.model} has no chat template; name an instruct model.",
        )
        return model

    def _from_model(self, questions: list[str], tokens: int) -> Iterator[Reply]:
        from belief_lab.language.generation import finished, generate

        for first in range(0, len(questions), LOCAL_BATCH):
            prompts = [self._tokens(q, tokens) for q in questions[first : first + LOCAL_BATCH]]
            for _, text in finished(generate(self._model, prompts, tokens), self._model.tokenizer):
                yield Reply(text, {})

    def _tokens(self, question: str, new: int) -> np.ndarray:
        ids = self._model.tokenizer.apply_chat_template(
            [{"role": "user", "content": question}],
            add_generation_prompt=True,
            return_dict=False,
            enable_thinking=False,
        )
        require(
            len(ids) + new <= self._model.context,
            f"A question of {len(ids)} tokens is too long for {self.settings.model}."
            " Lower judge.shown or labels.examples, or name another judge.model.",
        )
        return np.array(ids)

    def _from_server(self, questions: list[str], tokens: int) -> Iterator[Reply]:
        import openai

        settings, key = self.settings, os.environ.get(self.settings.key_variable, "").strip()
        require(
            key.isascii() and key.isprintable(),
            f"The variable {settings.key_variable} holds characters that no key has.",
        )
        client = openai.OpenAI(
            base_url=settings.url,
            api_key=key or "none",  # left unset, OPENAI_API_KEY would go to this server
            timeout=settings.timeout,
            max_retries=settings.retries,
        )
        with client, ThreadPoolExecutor(settings.concurrency) as pool:
            yield from pool.map(lambda q: self._request(client, q, tokens, key), questions)

    def _request(self, client: Any, question: str, tokens: int, key: str) -> Reply:
        from openai import APIError, omit

        settings, troubles = self.settings, Counter[str]()

        def note(retry: Any) -> None:
            troubles[TROUBLES.get(retry.status_code or retry.reason, "server_errors")] += 1
            if troubles.total() == 5:
                console.say(f"{settings.url} has failed 5 times; still trying.")

        def hidden(text: str) -> str:
            return (text.replace(key, "[key]") if key else text).encode(errors="replace").decode()

        try:
            [choice, *_] = (
                client.with_options(on_retry=note)
                .chat.completions.create(
                    model=settings.model,
                    messages=[{"role": "user", "content": question}],
                    temperature=omit if settings.temperature is None else settings.temperature,
                    **{settings.limit_name: settings.max_tokens or tokens},
                )
                .choices
            )
            if text := choice.message.content:
                return Reply(hidden(text), dict(troubles))
            said = f"Its reply was empty, and ended by {choice.finish_reason}."
        except (APIError, ValueError, TypeError, AttributeError) as error:
            said = " ".join(hidden(str(error)).split())[:200]
            require(
                getattr(error, "status_code", None) in (400, 413, 422),  # this text alone, perhaps
                f"{settings.url} gave no chat reply in {troubles.total() + 1} tries. Check"
                f" judge.url, judge.model and the key in {settings.key_variable}, or raise"
                f" judge.timeout or judge.retries. Earlier replies are kept. {said}",
            )
        return Reply("", troubles | Counter(unanswered=1), said)
