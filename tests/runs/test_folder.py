from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from belief_lab.errors import UserError
from belief_lab.runs.files import as_array, as_json
from belief_lab.runs.folder import Run, open_folder, read_results
from belief_lab.runs.stages import Job, Source, Stage, stage
from belief_lab.runs.store import read_json
from belief_lab.settings.common import Config, TrainerSettings


class Counts(Stage):
    numbers = as_json(list[int])
    ones = as_array()


@dataclass(frozen=True)
class Found:
    numbers: list[int]
    total: float


@stage("count")
def count(job: Job, out: Counts, *, up_to: int) -> None:
    out.numbers.write(list(range(up_to)))
    out.ones.write(np.ones(2000))


@stage("copy")
def copy_while_edited(job: Job, out: Counts, *, file: Source, edit: str) -> None:
    for _ in job.to_do([0], lambda _: out.numbers):
        if Path(edit).exists():
            Path(edit).replace(file.location)
        out.numbers.write([int(Path(file.location).read_text())])


def new_run(folder, launcher):
    return Run(Config(output_dir=str(folder), trainer=TrainerSettings("cpu")), launcher)


def run_in(folder, up_to=3, report=lambda *_: "page"):
    with open_folder(folder) as launcher:
        run = new_run(folder, launcher)
        counts = run.stage(count, up_to=up_to)
        return run.finish(Found(counts.numbers.read(), counts.ones.read().sum()), report)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("ones.safetensors", lambda data: data[:1000] + bytes(4096) + data[5096:]),
        ("ones.safetensors", lambda data: data[:-8]),
        ("numbers.json", lambda data: data.replace(b"1", b"7")),
        ("numbers.json", lambda data: b""),
        ("stage.json", lambda data: bytes(len(data))),
        ("stage.json", lambda data: data.replace(b"numbers", b"nunbers")),
        ("stage.json", lambda data: data.replace(b"seconds", b"secands")),
    ],
)
def test_a_finished_stage_is_skipped_and_a_damaged_one_rebuilt(tmp_path, name, damage):
    assert [run_in(tmp_path)["stages"]["count"]["cached"] for _ in range(2)] == [False, True]
    [file] = tmp_path.glob(f"stages/count/*/{name}")
    file.write_bytes(damage(file.read_bytes()))
    again = run_in(tmp_path)
    assert (again["numbers"], again["total"]) == ([0, 1, 2], 2000)
    assert not again["stages"]["count"]["cached"] and not (tmp_path / "history").exists()


def test_what_was_read_from_a_file_that_changed_is_never_served(tmp_path):
    file, edit = tmp_path / "number", tmp_path / "edit"
    file.write_text("1")
    edit.write_text("22")
    with open_folder(tmp_path / "run") as launcher:
        run = new_run(tmp_path / "run", launcher)
        with pytest.raises(UserError, match="changed during the run"):
            run.stage(copy_while_edited, file=Source.of(file), edit=str(edit))
        file.write_text("1")
        again = run.stage(copy_while_edited, file=Source.of(file), edit=str(edit))
    assert again.numbers.read() == [1]


def test_a_changed_config_keeps_the_earlier_results_and_stages(tmp_path):
    run_in(tmp_path)
    run_in(tmp_path, up_to=1)
    assert read_results(tmp_path)["numbers"] == [0]
    assert read_json(next(tmp_path.glob("history/*/results.json")))["numbers"] == [0, 1, 2]
    assert run_in(tmp_path)["stages"]["count"]["cached"]


def test_a_failed_run_leaves_the_earlier_results_and_frees_the_folder(tmp_path):
    def fill(*_):
        raise OSError(28, "No space left on device")

    first = run_in(tmp_path)
    with pytest.raises(OSError, match="No space"):
        run_in(tmp_path, up_to=1, report=fill)
    assert read_results(tmp_path) == first
    assert run_in(tmp_path, up_to=1)["stages"]["count"]["cached"]


def test_a_second_run_on_a_folder_is_refused_while_the_first_lives(tmp_path):
    with open_folder(tmp_path), pytest.raises(UserError, match="Another run is using"):
        run_in(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "holds no results"), ("{", "is damaged"), ('{"format_version": 99}', "upgrade")],
)
def test_results_that_cannot_be_read_say_why(tmp_path, text, message):
    if text:
        (tmp_path / "results.json").write_text(text)
    with pytest.raises(UserError, match=message):
        read_results(tmp_path)


def test_results_name_the_libraries_and_device_that_made_each_stage(tmp_path, monkeypatch):
    before = run_in(tmp_path)
    monkeypatch.setattr("belief_lab.runs.code.installed_version", lambda name: "99")
    after = run_in(tmp_path)
    assert not after["stages"]["count"]["cached"]
    for results, numpy in ((before, np.__version__), (after, "99")):
        stage = results["stages"]["count"]
        manifest = read_json(tmp_path / "stages" / stage["path"] / "stage.json")
        assert manifest["versions"]["numpy"] == results["versions"]["numpy"] == numpy
        assert manifest["device"] == stage["device"] == "cpu"
