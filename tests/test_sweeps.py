from pathlib import Path

import pytest

from belief_lab.errors import UserError
from belief_lab.studies import load_config
from belief_lab.sweeps import members


def test_every_combination_gets_a_folder_and_all_share_one_cache():
    sweep = "{seed: [0, 1], representations.minilm.model: [a/b, c]}"
    runs = list(members(load_config("spectrum", ["--sweep", sweep])).values())
    found = [(run.seed, run.models["minilm"].model) for run in runs]
    assert found == [(0, "a/b"), (0, "c"), (1, "a/b"), (1, "c")]
    assert len({run.output_dir for run in runs}) == 4
    assert {Path(run.output_dir).parent for run in runs} == {Path("checkpoints/spectrum")}
    assert {run.cache_dir for run in runs} == {"checkpoints/spectrum/stages"}


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("{sead: [0]}", "Did you mean --seed"),
        ("{seed: []}", "is empty"),
        ("{seed: [1, 1]}", "repeated value"),
        ("{output_dir: [a]}", "cannot vary output_dir"),
        ("{splits.count: [5, 0]}", "splits.count is 0"),
        (f"{{seed: {list(range(40))}, mlp.epochs: {list(range(40))}}}", "1,600 runs"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_sweep_is_refused_before_any_run(sweep, message):
    with pytest.raises(UserError, match=message):
        members(load_config("spectrum", ["--sweep", sweep]))
