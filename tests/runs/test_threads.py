import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from belief_lab.runs.threads import for_each


def test_the_suite_has_one_thread_as_the_processes_that_it_starts_do():
    assert {pool["num_threads"] for pool in threadpool_info()} == {1}


def test_results_keep_their_order_and_blas_gets_its_threads_back():
    both = threading.Barrier(2, timeout=60)
    with threadpool_limits(2):
        assert for_each(range(6), lambda n: (both.wait(), n)[1], "") == list(range(6))
        assert {pool["num_threads"] for pool in threadpool_info()} == {2}
        with pytest.raises(ZeroDivisionError):
            for_each(range(6), lambda n: 1 / n, "")
