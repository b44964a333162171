"""What a program written for a release relies on: names, arguments, settings and result keys."""

import inspect

import numpy as np
import pytest
import yaml

import belief_lab
from belief_lab.runs.store import read_json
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
ABOUT_THE_CACHE = ("stages", "timings")
NULLABLE = (".passed", ".passed_filter", ".steering.reason")
"""The release gave null for these too."""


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


def key_tree(value, path=""):
    """Each place with its type. A list's items share one place, and null fits any type."""
    if isinstance(value, dict):
        below = [key_tree(item, f"{path}.{name}") for name, item in value.items()]
    else:
        below = [key_tree(item, f"{path}[]") for item in value] if isinstance(value, list) else []
    kind = float if type(value) is int else type(value)
    return {(path, None), (path, None if value is None else kind)}.union(*below)


@pytest.mark.parametrize("name", ["geometry", "text", "arrays", "spectrum", "streams"])
def test_a_released_config_still_gives_every_key_and_file(stored, name):
    np.savez("x.npz", **plant("triangle", 0, documents=120, length=10))
    folder = belief_lab.run(f"{name}/config.yaml", {"output_dir": "again"})
    before, after = (read_json(each / "results.json") for each in (stored / name, folder))
    for key in ABOUT_THE_CACHE:
        assert type(before.pop(key)) is type(after[key])
    lost = key_tree(before) - key_tree(after)
    assert all(path.endswith(NULLABLE) for path, _ in lost), lost
    assert all(kind is not None for _, kind in lost)
    tables = {file for file in before["files"] if not file.startswith("candidates/")}
    assert tables <= set(after["files"])
    before, after = (
        yaml.safe_load((f / "config.yaml").read_text()) for f in (stored / name, folder)
    )
    lost = {path for path, _ in key_tree(before) - key_tree(after)}
    assert all(path.startswith(".process.components[].") for path in lost)  # another kind's nulls
