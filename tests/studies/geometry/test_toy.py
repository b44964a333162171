"""Known processes through the real command."""

import json
import shutil
import socket
import subprocess
import sys
import time

import httpx
import numpy as np
import psutil
import pytest
import torch

from belief_lab import UserError, open_run
from belief_lab.fit import main
from belief_lab.runs import worker
from belief_lab.runs.store import read_arrays
from belief_lab.studies.geometry.maths.controls import CONTROLS
from tests.browser import check_report
from tests.ranks import shards_in_turn
from tests.shrunk import TOY, arguments, findings, rebuilt

COMMAND = [sys.executable, "-m", "belief_lab.fit"]
TWO = {"trainer.accelerator": "cpu", "trainer.devices": 2}


@pytest.fixture(scope="module")
def toy(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    return folder, command("toy", folder, *arguments(TOY))


def test_results_hold_the_documented_keys(toy):
    folder, results = toy
    assert results["model"]["top1"] < results["model"]["optimal_top1"] < 0.08
    recovery = results["recovery"]
    names = [component["name"] for component in recovery["k_subspaces"]["components"]]
    assert names == ["mess3_0", "mess3_1", "mess3_2", "bloch_0", "bloch_1"]
    assert all(-0.1 < r2 < 1 for r2 in recovery["baselines"].values())
    assert len(recovery["baselines"]) == len(results["candidates"]) == 4
    assert [entry["is_null"] for entry in results["candidates"]] == [False, False, True, True]
    for entry in results["candidates"]:
        assert list(entry["controls"]) == list(CONTROLS)
        assert entry["published"]["interior"]["p_bonferroni"] >= entry["published"]["interior"]["p"]
        assert {"passed_filter", "belief_like", "kl", "steering", "n_vertices"} <= set(entry)
        if entry["truth"]["component"].startswith("bloch"):
            assert entry["truth"]["accuracy"] is entry["truth"]["vertex_error"] is None
    assert all((folder / name).is_file() for name in results["files"])


def test_the_report_draws_every_figure_offline(toy):
    visit = check_report(toy[0] / "report.html")
    assert {"figures/beliefs.svg", "figures/beliefs.pdf", "recovery.csv"} <= set(toy[1]["files"])
    assert visit.drawn > 15 and all(e["reason"] in visit.text for e in toy[1]["candidates"])


def test_a_second_run_skips_every_stage_and_a_late_setting_only_the_early_ones(
    toy, command, tmp_path
):
    shared = arguments(TOY, {"cache_dir": toy[0] / "stages"})
    again = command("toy", tmp_path, *shared)
    assert not rebuilt(again) and findings(again) == findings(toy[1])
    changed, stages = command("toy", tmp_path, *shared, "--aanet.noise", 0.1), list(again["stages"])
    assert "aanet_refit" in rebuilt(changed)
    assert set(rebuilt(changed)) <= set(stages[stages.index("aanet_search") :])


def test_a_kill_and_a_full_disk_in_every_stage_change_no_result(toy, tmp_path):
    script = [sys.executable, "-m", "tests.interruptions", tmp_path, "toy"]
    given = arguments(TOY, {"output_dir": tmp_path / "run"})
    done = subprocess.run([*script, *given], capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert min(map(int, done.stdout.split()[-2:])) > len(toy[1]["stages"])
    assert findings(json.loads((tmp_path / "run/results.json").read_text())) == findings(toy[1])


@pytest.mark.usefixtures("forked_workers")
def test_two_ranks_train_the_same_model_and_evaluate_as_one_process(
    toy, command, tmp_path, monkeypatch
):
    monkeypatch.setattr(worker, "start_workers", shards_in_turn)
    small = TOY | {"subspaces.enabled": False, "aanet.bank_size": 3}
    two = command("toy", tmp_path / "two", *arguments(small, TWO))
    assert two["model"] == pytest.approx(toy[1]["model"], rel=1e-3)
    assert len(list(tmp_path.rglob("results.json"))) == 1
    for trained in ("transformer", "sae"):
        shutil.copytree(tmp_path / "two/stages" / trained, tmp_path / "one/stages" / trained)
    one = command("toy", tmp_path / "one", *arguments(small))
    assert "aanet_search" in rebuilt(one) and findings(one) == findings(two)


def test_a_failed_rank_ends_the_run(tmp_path):
    given = arguments(TOY, TWO, {"output_dir": tmp_path})
    run = psutil.Popen([*COMMAND, "--config", "toy", *given], stderr=subprocess.PIPE, text=True)
    while run.poll() is None and len(workers := run.children()) < 2:
        time.sleep(0.05)
    workers[1].kill()
    assert "failed" in run.communicate(timeout=120)[1] and run.returncode == 1
    assert not any(worker.is_running() for worker in workers)


def test_a_confirmation_keeps_the_simplex_and_targets_and_draws_new_data(
    toy, command, tmp_path, capsys
):
    folder, before = toy
    name = before["candidates"][0]["id"]
    given = arguments({"confirm.run": folder, "confirm.candidates": [name]})
    assert main([f"--config={folder}/config.yaml", f"--output_dir={tmp_path}", *given]) == 2
    assert "another --seed" in capsys.readouterr().err
    after = command(folder / "config.yaml", tmp_path, *given, "--seed", 1)
    assert not {"transformer", "sae", "aanet_refit"} & set(after["stages"])
    stored = [read_arrays(each / f"candidates/{name}.safetensors") for each in (folder, tmp_path)]
    np.testing.assert_equal(*stored)
    assert after["candidates"][0]["controls"] != before["candidates"][0]["controls"]


def test_tensorboard_serves_scalars_images_and_hyperparameters(toy):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    start = [sys.executable, "-m", "tensorboard.main", f"--logdir={toy[0]}/tensorboard"]
    wanted = {"transformer/kl_to_optimal", "belief_r2/blocks.1.hook_resid_post", "belief_geometry"}
    wanted |= {"sae/loss", "aanet/reconstruction"}
    server = subprocess.Popen([*start, "--host=127.0.0.1", f"--port={port}", "--load_fast=false"])
    with server, httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        try:
            deadline = time.monotonic() + 120
            while wanted and server.poll() is None and time.monotonic() < deadline:
                time.sleep(0.5)
                try:
                    pages = [client.get(f"/data/plugin/{p}/tags") for p in ("scalars", "images")]
                except httpx.TransportError:
                    continue
                wanted -= {tag for page in pages for run in page.json().values() for tag in run}
            assert not wanted
            assert client.get("/data/plugins_listing").json()["hparams"]["enabled"]
        finally:
            server.kill()


def test_the_published_search_fits_every_cluster(command, tmp_path):
    results = command("toy_paper", tmp_path, *arguments(TOY | {"subspaces.enabled": False}))
    assert (
        "screen" not in results["stages"] and results["candidates"][0]["passed_filter"] is not None
    )


@pytest.mark.parametrize(
    ("name", "component", "is_belief"),
    [
        ("mess3", {"kind": "mess3", "x": 0.05, "a": 0.7}, True),
        ("toy_markov", {"kind": "markov", "states": 3, "stay": 0.9}, False),
    ],
)
def test_a_hidden_chain_gives_a_belief_and_a_visible_one_none(
    command, tmp_path, name, component, is_belief
):
    sizes = {"transformer.steps": 300, "transformer.learning_rate": 0.01, "aanet.steps": 300}
    sizes |= {"data.tokens": 12_000, "subspaces.max_dimension": 2, "clustering.clusters": []}
    given = arguments(TOY | sizes | {"process.components": [component], "tests.rows": 2000})
    results = command(name, tmp_path, *given)
    entry = results["candidates"][0]
    assert not {"sae", "untrained_sae"} & set(results["stages"])
    assert entry["belief_like"] is is_belief and entry["truth"]["r2"] > 0.8
    assert entry["dynamics"]["helps"]["passed"] is (is_belief or None)
    steering = entry["steering"]
    assert steering["score"] == pytest.approx(1 - steering["kl_after"] / steering["kl_before"])
    assert steering["score"] > 0.8 and steering["interval"][0] > 0.3


def test_a_finished_run_gives_its_model_sae_and_rows(toy):
    run = open_run(toy[0])
    rows = run.activations()
    tokens = torch.from_numpy(rows.tokens[rows.documents == 5][None]).long()
    stream = run.model().run_with_cache(tokens)[1][toy[1]["subject"]["site"]][0]
    np.testing.assert_allclose(stream.detach(), rows.stream[rows.documents == 5], atol=1e-5)
    latents = run.sae().encode(stream).detach()
    np.testing.assert_allclose(latents, rows.latents[rows.documents == 5].toarray(), atol=1e-4)
    with pytest.raises(UserError, match="lists of tokens from 0 to 431"):
        run.read(["some text"], toy[1]["candidates"][0]["id"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"process.components": [{"kind": "mess3", "x": 0.1, "a": 0.5}] * 9}, "19,683 tokens"),
        ({"transformer.layers": 10**6}, "the limit is 128"),
        ({"verdict.resamples": 10**9}, "the limit is 10,000"),
        ({"transformer.width": 400_000}, "GB of memory"),
        ({"data.tokens": 10**9, "transformer.width": 1024}, "GB of"),
        ({"model.site": "blocks.3.hook_resid_post"}, "3 blocks"),
    ],
)
def test_what_cannot_run_is_refused_before_any_stage(settings, message, tmp_path, capsys):
    assert main(["--config", "toy", *arguments(settings, {"output_dir": tmp_path})]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("stages/*/*"))
