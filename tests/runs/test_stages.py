from dataclasses import replace
from pathlib import Path

import pytest

from belief_lab.runs.stages import Source, Stage, stage
from belief_lab.runs.store import write_json
from belief_lab.settings.spectrum import SplitSettings

RECIPE = stage("example", version=1)(print)
GIVEN = {
    "settings": SplitSettings(),
    "file": Source("here", "content"),
    "earlier": Stage("earlier", "key", Path("here")),
}


def key(recipe=RECIPE, seed=0, precision="32-true", **changes):
    return recipe.key(seed, precision, GIVEN | changes)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"precision": "bf16-mixed"},
        {"recipe": replace(RECIPE, version=2)},
        {"settings": SplitSettings(count=3)},
        {"file": Source("here", "edited")},
        {"earlier": Stage("earlier", "other", Path("here"))},
    ],
)
def test_a_key_covers_what_changes_a_result(change):
    assert key(**change) != key()


def test_a_key_ignores_places_and_an_unused_seed():
    assert key(file=Source("moved", "content"), earlier=Stage("earlier", "key", Path())) == key()
    unseeded = replace(RECIPE, seeded=False)
    assert key(unseeded, seed=1) == key(unseeded)


def test_ranks_divide_what_is_not_yet_done(job):
    write_json(job.path / "2.json", "done")
    ranks = [replace(job, rank=rank, world_size=2) for rank in range(2)]
    shares = [rank.to_do(range(5), lambda n: job.path / f"{n}.json") for rank in ranks]
    assert shares == [[0, 4], [1, 3]]
    assert ranks[0].rng("a").random() == ranks[1].rng("a").random() != job.rng("b").random()
