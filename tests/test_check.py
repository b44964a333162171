"""The check of a machine, on the CPU in bf16, which stands in for another device."""

from belief_lab import check, fit
from belief_lab.runs.peaks import Peaks, watch
from belief_lab.studies import STUDIES

HALVED = ["--trainer.accelerator=cpu", "--trainer.precision=bf16-mixed"]


def watch_all_but_the_reference(command, log, on_gpus):
    """The reference runs in this process, which has imported the libraries."""
    if "reference" not in log.name:
        return watch(command, log, on_gpus)
    log.touch()
    return Peaks(fit.main(command[3:]), seconds=0, memory=0, gpu_memory=0)


def test_every_study_has_a_trial():
    assert set(STUDIES) <= {trial.name for trial in check.trials()}


def test_results_are_compared_with_the_cpus_and_a_difference_fails(capsys, monkeypatch):
    [trial] = (trial for trial in check.trials() if trial.name == "tracking")
    trial.compare["behaviour.kl"] = 0
    monkeypatch.setattr(check, "trials", lambda: [trial])
    monkeypatch.setattr(check, "watch", watch_all_but_the_reference)
    assert check.main(HALVED) == 1
    said = capsys.readouterr().out
    assert "GB of memory (estimate" in said and said.count("NOT within") == 1
    assert said.count("within") == 2 and "FAILED: tracking." in said


def test_a_bad_option_is_named(capsys):
    assert check.main(["--trainer.devices=0"]) == 2
    assert "set it to 1 or more" in capsys.readouterr().err
