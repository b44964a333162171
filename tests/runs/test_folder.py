import pytest

from belief_lab.errors import UserError
from belief_lab.runs.folder import Run, open_folder, read_results
from belief_lab.runs.stages import Job, stage
from belief_lab.runs.store import read_json, write_json
from belief_lab.settings.common import Config, TrainerSettings


@stage("count", version=1)
def count(job: Job, *, up_to: int) -> None:
    write_json(job.path / "numbers.json", list(range(up_to)))


def run_in(folder, up_to=3, report=lambda *_: "page"):
    config = Config(output_dir=str(folder), trainer=TrainerSettings("cpu"))
    with open_folder(folder) as launcher:
        run = Run(config, launcher)
        return run.finish({"numbers": run.stage(count, up_to=up_to).json("numbers")}, report)


def test_a_finished_stage_is_skipped_and_a_damaged_one_rebuilt(tmp_path):
    assert [run_in(tmp_path)["stages"]["count"]["cached"] for _ in range(2)] == [False, True]
    next(tmp_path.glob("stages/count/*/numbers.json")).write_text("[0]")
    assert run_in(tmp_path)["numbers"] == [0, 1, 2]
    assert not (tmp_path / "history").exists()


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
