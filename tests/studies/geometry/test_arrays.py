"""A user's own cluster through the real command."""

import errno
import json
import os
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from scipy import sparse

from belief_lab import UserError, assess_cluster
from belief_lab.datamodules.cluster_file import checked_cluster
from belief_lab.fit import main
from belief_lab.runs import console
from belief_lab.states.verdict import decide_belief
from belief_lab.studies import load_config
from belief_lab.studies.geometry.given_cluster import GivenCluster
from benchmarks.planted import plant
from benchmarks.updating import planted_belief
from tests.browser import check_report, printed
from tests.shrunk import ANALYSIS, arguments, findings

QUICK = {name: value for name, value in ANALYSIS.items() if name.startswith(("aanet", "verdict"))}
CONFIG = load_config("arrays", arguments(QUICK))


def saved(folder, **changes):
    np.savez(folder / "x.npz", **plant("triangle", 0, documents=120, length=10) | changes)
    return arguments(QUICK, {"data.path": folder / "x.npz"})


def test_the_defaults_find_a_triangle(command, tmp_path):
    np.savez(tmp_path / "x.npz", **plant("triangle", 0))
    [entry] = command("arrays", tmp_path, "--data.path", tmp_path / "x.npz")["candidates"]
    assert (entry["belief_like"], entry["mixture"], entry["n_vertices"]) == (None, True, 3)


def test_an_edited_file_is_read_again(command, tmp_path):
    [entry] = command("arrays", tmp_path, *saved(tmp_path))["candidates"]
    assert entry["mixture"] and entry["controls"]["predictive"]["passed"]
    targets = np.load(tmp_path / "x.npz")["targets"][::-1]
    [entry] = command("arrays", tmp_path, *saved(tmp_path, targets=targets))["candidates"]
    assert entry["mixture"] is False and not entry["controls"]["predictive"]["passed"]


@pytest.mark.parametrize(
    ("changes", "verdict", "reason"),
    [
        ({"targets": np.ones((1200, 3))}, False, "predicts better than a single feature"),
        ({"latents": np.arange(1200.0)[:, None], "decoder": np.ones((1, 4))}, False, "a line"),
        ({"latents": np.tile(np.eye(3), (400, 1)), "decoder": np.eye(3)}, False, "between the"),
        ({"groups": np.arange(1200) // 100}, None, "30 are needed"),
    ],
    ids=["constant targets", "one latent", "three points", "twelve groups"],
)
def test_a_degenerate_cluster_gets_its_own_reason(command, tmp_path, changes, verdict, reason):
    [entry] = command("arrays", tmp_path, *saved(tmp_path, **changes))["candidates"]
    assert entry["mixture"] is verdict and reason in entry["mixture_reason"]
    assert entry["belief_like"] is None and "no positions" in entry["reason"]


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_failed_tensorboard_write_gives_one_message(tmp_path, monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    given = ["--config=arrays", f"--output_dir={tmp_path}", *saved(tmp_path)]
    with monkeypatch.context() as patch:
        patch.setattr("tensorboard.summary.writer.record_writer.RecordWriter.write", full)
        console.quiet_tensorboard.cache_clear()  # pytest has put its own hook in since
        assert main(given) == 1
    said = capsys.readouterr().err
    assert "No space left" in said and "Traceback" not in said


def test_a_report_without_a_verdict_says_so_and_prints_with_its_figures(command, tmp_path):
    command("arrays", tmp_path, *saved(tmp_path, groups=np.arange(1200) // 100))
    assert "has no verdict" in check_report(tmp_path / "report.html").text
    plots, drawn = printed(tmp_path / "report.html", tmp_path / "report.pdf")
    assert plots == drawn > 3


def test_a_sweeps_page_fits_and_leads_to_each_run(tmp_path):
    given = ["--config=arrays", f"--output_dir={tmp_path}", "--sweep={seed: [0, 1]}"]
    assert main([*given, *saved(tmp_path)]) == 0
    text = check_report(tmp_path / "comparison.html").text
    assert "seed=1" in text and "x.npz" in text and "The cluster has no verdict" in text
    assert (tmp_path / "seed=1/report.html").exists()


def assess(given):
    return assess_cluster(**given, settings=QUICK)


def verdict_on(given):
    """Without the simplex, on which it does not depend."""
    cluster = GivenCluster(checked_cluster(given), CONFIG)
    return decide_belief(cluster.updating().claims, CONFIG.verdict), cluster


def test_in_memory_it_writes_no_file_and_finds_what_the_command_does(
    command, tmp_path, monkeypatch
):
    given, scratch = planted_belief(150, 0.7, 0.5, seed=0), tmp_path / "scratch"
    np.savez(tmp_path / "x.npz", **given)
    stored = command("arrays", tmp_path, *arguments(QUICK, {"data.path": tmp_path / "x.npz"}))
    scratch.mkdir()
    monkeypatch.chdir(scratch)
    monkeypatch.setattr(tempfile, "mkdtemp", lambda *_, **__: pytest.fail("it made a folder"))
    found = assess_cluster(**given, settings=QUICK)
    assert found.pop("grouping") == stored["subject"]["grouping"]
    [entry] = stored["candidates"]
    effects = [[c["effect"] for c in each.pop("controls").values()] for each in (found, entry)]
    assert effects[0] == pytest.approx(effects[1])
    assert found == entry and found["belief_like"]
    assert not list(scratch.iterdir())


def test_positions_decide_whatever_the_order_of_the_rows():
    given = planted_belief(300, 0.7, 0.5, seed=0)
    order = np.random.default_rng(0).permutation(6000)
    found = assess(given)
    assert (found["belief_like"], found["n_vertices"]) == (True, 3)
    shuffled = given | {name: a[order] for name, a in given.items() if name != "decoder"}
    assert verdict_on(shuffled)[0].p == found["p"] and "helps" not in found["dynamics"]
    jumbled = np.random.default_rng(0).permuted(given["positions"].reshape(300, 20), axis=1)
    assert verdict_on(given | {"positions": jumbled.ravel()})[0].holds is False


@pytest.mark.parametrize("texts", [12, 150])
def test_near_copies_are_one_group(texts):
    """Twelve texts cannot decide, however often they are copied. A belief in 150 is still found."""
    rng, given = np.random.default_rng(0), planted_belief(600, 0.7, 0.5, seed=0)
    rows = (20 * (given["groups"] % texts)) + given["positions"]
    given |= {name: given[name][rows] for name in ("latents", "targets", "tokens")}
    given["tokens"] = 10 * given["tokens"] + rng.integers(10, size=20 * texts)[rows]
    given["tokens"][::20] = rng.integers(10, size=600) + given["tokens"][::20] // 10 * 10
    verdict, cluster = verdict_on(given)
    assert verdict.holds is (None if texts == 12 else True)
    assert f"form {texts} independent groups" in cluster.counts.grouping[-1]


def test_a_whole_saes_latents_are_refused_before_they_are_made_dense():
    given = planted_belief(10, 0.7, 0.5, seed=0)
    with pytest.raises(UserError, match="2,048 at most"):
        assess(given | {"latents": sparse.csr_array((200, 10**10))})
    with pytest.raises(UserError, match="over 4 GB"):
        assess(given | {"targets": sparse.csr_array((200, 10**10))})


def test_a_belief_that_is_active_in_one_document_of_twenty_is_found():
    given = planted_belief(3500, 0.7, 0.5, seed=0)
    given["latents"] = (given["latents"] + 3) * (given["groups"] % 21 == 0)[:, None]
    verdict, cluster = verdict_on(given)
    assert verdict.holds and cluster.sample.active_share < 0.05


def test_rows_that_cannot_show_updating_give_no_verdict():
    given = planted_belief(150, 0.7, 0.5, seed=0)
    gaps = verdict_on(given | {"positions": 2 * given["positions"]})[0]
    assert gaps.holds is None and "consecutive" in gaps.reason
    del given["tokens"]
    assert verdict_on(given)[0].holds is None and "no tokens" in verdict_on(given)[0].reason


@pytest.mark.parametrize(
    ("positions", "message"), [(np.zeros(200), "of an earlier row"), (-np.arange(200), "from 0 up")]
)
def test_positions_that_are_no_order_are_refused(positions, message):
    with pytest.raises(UserError, match=message):
        assess(planted_belief(10, 0.7, 0.5, seed=0) | {"positions": positions})


def test_ranks_started_by_torchrun_leave_one_set_of_outputs(command, tmp_path):
    given = saved(tmp_path)
    start = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node=2"]
    start += ["--local_addr=127.0.0.1", "-m", "belief_lab.fit", "--config=arrays", *given]
    two = {"trainer.accelerator": "cpu", "trainer.devices": 2, "output_dir": tmp_path / "two"}
    done = subprocess.run([*start, *arguments(two)], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and done.stdout.count("Report:") == 1, done.stderr
    results = json.loads((tmp_path / "two/results.json").read_text())
    assert findings(results) == findings(command("arrays", tmp_path / "one", *given))
