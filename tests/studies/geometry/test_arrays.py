"""A user's own cluster through the real command."""

import json
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.planted import plant
from tests.shrunk import ANALYSIS, arguments, findings

QUICK = {name: value for name, value in ANALYSIS.items() if name.startswith(("aanet", "verdict"))}


def saved(folder, **changes):
    np.savez(folder / "x.npz", **plant("triangle", 0, documents=120, length=10) | changes)
    return arguments(QUICK, {"data.path": folder / "x.npz"})


def test_the_defaults_find_a_triangle_and_an_edited_file_is_read_again(command, tmp_path):
    given = plant("triangle", 0)
    np.savez(tmp_path / "x.npz", **given)
    [entry] = command("arrays", tmp_path, "--data.path", tmp_path / "x.npz")["candidates"]
    assert (entry["belief_like"], entry["n_vertices"]) == (True, 3)
    np.savez(tmp_path / "x.npz", **given | {"targets": given["targets"][::-1]})
    [entry] = command("arrays", tmp_path, "--data.path", tmp_path / "x.npz")["candidates"]
    assert entry["belief_like"] is False and not entry["controls"]["predictive"]["passed"]


@pytest.mark.parametrize(
    "changes",
    [
        {"targets": np.ones((1200, 3))},
        {"latents": np.arange(1200.0)[:, None], "decoder": np.ones((1, 4))},
        {"latents": np.tile(np.eye(3), (400, 1)), "decoder": np.eye(3)},
        {"groups": np.arange(1200) // 100},
    ],
    ids=["constant targets", "one latent", "three points", "twelve groups"],
)
def test_a_degenerate_cluster_is_never_belief_like(command, tmp_path, changes):
    [entry] = command("arrays", tmp_path, *saved(tmp_path, **changes))["candidates"]
    assert not entry["belief_like"] and entry["reason"]


def test_ranks_started_by_torchrun_leave_one_set_of_outputs(command, tmp_path):
    given = saved(tmp_path)
    start = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node=2"]
    start += ["--local_addr=127.0.0.1", "-m", "belief_lab.fit", "--config=arrays", *given]
    two = {"trainer.accelerator": "cpu", "trainer.devices": 2, "output_dir": tmp_path / "two"}
    done = subprocess.run([*start, *arguments(two)], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and done.stdout.count("Report:") == 1, done.stderr
    results = json.loads((tmp_path / "two/results.json").read_text())
    assert findings(results) == findings(command("arrays", tmp_path / "one", *given))
