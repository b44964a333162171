"""What a program written for a release relies on: the documented names and settings."""

import inspect

import numpy as np
import pytest

import belief_lab
from belief_lab import execution
from belief_lab.studies import load_config
from benchmarks.planted import plant

RELEASED = {
    "run": "config settings",
    "open_run": "folder",
    "FinishedRun": "folder results",
    "sample_process": "components n_sequences length * random_state",
    "SimplexModel": "n_vertices * steps random_state",
    "assess_cluster": "latents decoder targets groups tokens * settings random_state",
    "probe_vectors": "vectors score tier * groups n_splits n_permutations alpha c random_state",
    "score_sentences": "folder sentences representation",
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_call_still_binds(name):
    by_place, _, by_name = (part.split() for part in RELEASED[name].partition("*"))
    signature = inspect.signature(getattr(belief_lab, name))
    bound = signature.bind(*by_place, **{word: word for word in by_name})
    assert name in belief_lab.__all__
    assert bound.arguments == {word: word for word in by_place + by_name}


def test_released_attributes_remain():
    assert issubclass(belief_lab.UserError, ValueError)
    assert all(hasattr(belief_lab.FinishedRun, name) for name in ("report", "summary"))
    sample = belief_lab.sample_process([{"kind": "mess3", "x": 0.1, "a": 0.7}], 2, 4)
    assert sample.tokens.tolist() == [[1, 0, 2, 2], [0, 0, 2, 2]]
    assert sample.beliefs["mess3_0"].shape == sample.next_token.shape == (2, 4, 3)


def test_a_released_config_still_runs(stored, stored_run, monkeypatch):
    """The first release's are only planned, since the second's have the same sections."""
    monkeypatch.setattr(execution, "report", lambda *_: "")
    np.savez("x.npz", **plant("triangle", 0, documents=120, length=10))
    config, before = f"{stored_run}/config.yaml", belief_lab.open_run(stored_run).results
    if before["migrated_from"] == 1:
        assert execution.dry_run(load_config(config))
    else:
        run = belief_lab.open_run(belief_lab.run(config, {"output_dir": "again"}))
        assert run.results["pipeline"] == before["pipeline"] and run.summary
