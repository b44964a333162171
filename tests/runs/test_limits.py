from types import SimpleNamespace

import pytest

from belief_lab.errors import UserError
from belief_lab.runs import limits
from belief_lab.runs.limits import Plan


@pytest.mark.parametrize("need", ["memory", "disk"])
def test_a_run_too_large_for_the_machine_is_refused(tmp_path, need):
    small = {"memory": 1, "disk": 1}
    Plan([], **small).check_fits(tmp_path)
    with pytest.raises(UserError, match=f"1,000,000,000.0 GB of {need}"):
        Plan([], **small | {need: 1e18}).check_fits(tmp_path)


def test_estimates_name_a_gpu_only_where_one_matters():
    assert Plan([], 2e9, 5e8).estimates() == ["Estimate: 2.0 GB of memory, 0.5 GB of disk."]
    assert "7.0 GB on a GPU" in Plan([], 2e9, 5e8, 7e9).estimates()[0]


@pytest.mark.parametrize(
    ("groups", "file", "variables", "whose"),
    [
        ("0::/job/step", "job/memory.max", {}, "container"),
        ("4:cpu:/\n3:memory:/outer/name", "memory/memory.limit_in_bytes", {}, "container"),
        ("0::/", "unrelated", {"SLURM_MEM_PER_NODE": "95"}, "SLURM"),
        ("0::/", "unrelated", {"SLURM_MEM_PER_CPU": "19", "SLURM_CPUS_ON_NODE": "5"}, "SLURM"),
    ],
)
def test_a_containers_or_a_jobs_limit_counts(
    tmp_path, monkeypatch, capsys, groups, file, variables, whose
):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "memory").mkdir()
    for name, text in {"own": groups, "job/step/memory.max": "max", file: "100000000"}.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(limits, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "GROUPS", tmp_path)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    Plan([], 0.9e8, 1).check_fits(tmp_path)
    assert not capsys.readouterr().out
    Plan([], 1.2e8, 1).check_fits(tmp_path)
    assert "Warning" in capsys.readouterr().out
    with pytest.raises(UserError, match=f"{whose}.* has 0.1 GB"):
        Plan([], 2e8, 1).check_fits(tmp_path)


def test_on_a_gpu_the_card_and_the_memory_beside_it_are_what_count(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    card = SimpleNamespace(total_memory=16e9)
    monkeypatch.setattr("torch.cuda.get_device_properties", lambda _: card)
    Plan([], 1e18, 1, gpu_memory=15e9, host_memory=1).check_fits(tmp_path, "cuda")
    with pytest.raises(UserError, match=r"30\.0 GB of memory and the GPU has 16\.0"):
        Plan([], 1, 1, gpu_memory=30e9).check_fits(tmp_path, "cuda")
