import pytest

from belief_lab.errors import UserError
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
