import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from belief_lab.language.models import ModelSource
from belief_lab.runs import code
from belief_lab.runs.files import as_json
from belief_lab.runs.stages import Job, Source, Stage
from belief_lab.settings.steering import JudgeSettings
from belief_lab.steps.pretrained_sae import download_sae
from belief_lab.studies.geometry.stages.activations import encode_rows, extract
from belief_lab.studies.geometry.stages.assessment import assess

GIVEN = {
    "settings": JudgeSettings(),
    "file": Source("here", "content"),
    "model": ModelSource("here", "content"),
    "earlier": Stage(Path("here"), "content"),
}


def key(recipe=extract, seed=0, precision="32-true", accelerator="cpu", **changes):
    return recipe.key(Job(seed, accelerator=accelerator, precision=precision), GIVEN | changes)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"precision": "bf16-mixed"},
        {"accelerator": "cuda"},
        {"recipe": replace(extract, build=encode_rows.build)},
        {"settings": JudgeSettings(examples=3)},
        {"file": Source("here", "edited")},
        {"earlier": Stage(Path("here"), "other")},
    ],
)
def test_a_key_covers_what_changes_a_result(change):
    assert key(**change) != key()


def test_a_stage_that_uses_no_gpu_is_the_same_where_it_was_prepared_and_where_it_runs():
    on_gpu = Job(accelerator="cuda", precision="bf16-mixed")
    assert download_sae.job_for(on_gpu, {}) == Job()
    assert encode_rows.job_for(on_gpu, {}) == Job(accelerator="cuda")
    assert extract.job_for(on_gpu, {}) == on_gpu


def test_a_process_with_a_spread_model_works_on_cards_of_its_own():
    job = extract.job_for(Job(accelerator="cuda"), {"source": ModelSource("", "", gpus=2)})
    assert [replace(job, local_rank=rank).device for rank in (0, 1)] == ["cuda:0", "cuda:2"]


def test_a_key_ignores_what_cannot_change_a_result():
    assert key(file=Source("moved", "content"), earlier=Stage(Path(), "content")) == key()
    assert key(settings=JudgeSettings(timeout=1), model=ModelSource("", "content", gpus=2)) == key()


@pytest.mark.parametrize(
    ("file", "old", "new", "matters"),
    [
        ("studies/geometry/maths/controls.py", "SHUFFLES = 4", "SHUFFLES = 5", True),
        (
            "studies/geometry/maths/controls.py",
            "CONTROLS = {",
            "CONTROLS = {'new': Control(joint, '', ''),",
            True,
        ),
        ("stats/ridge.py", "RANK_TOLERANCE = 1e-10", "RANK_TOLERANCE = 1e-9", True),
        ("studies/geometry/maths/hulls.py", "COVERAGE = 0.95", "COVERAGE = 0.9", True),
        ("studies/geometry/maths/controls.py", "each target's best single", "the best", False),
        ("studies/geometry/maths/elbows.py", "LEAST_FALL = 0.2", "LEAST_FALL = 0.3", False),
    ],
)
def test_a_key_follows_the_code_that_a_stage_reaches(
    tmp_path, monkeypatch, file, old, new, matters
):
    before, home = code.code_fingerprint(assess.build), "studies/geometry/stages/assessment.py"
    copy = shutil.copytree(code.PACKAGE, tmp_path / "belief_lab")
    text = (copy / file).read_text("utf-8")
    assert old in text
    (copy / file).write_text(text.replace(old, new), "utf-8")
    monkeypatch.setattr(code, "PACKAGE", copy)
    monkeypatch.setattr(code.inspect, "getfile", lambda _: copy / home)
    assert (code.code_fingerprint.__wrapped__(assess.build) != before) == matters


def test_ranks_divide_what_is_not_yet_done_or_is_damaged(job, tmp_path):
    files = [as_json(int).at(tmp_path, str(n)) for n in range(5)]
    files[2].write(2)
    files[4].write(4)
    files[4].path.write_text("5")
    ranks = [replace(job, rank=rank, world_size=2) for rank in range(2)]
    assert [rank.to_do(range(5), files.__getitem__) for rank in ranks] == [[0, 4], [1, 3]]
    assert ranks[0].rng("a").random() == ranks[1].rng("a").random() != job.rng("b").random()
