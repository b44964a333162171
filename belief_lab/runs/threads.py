"""Work on several candidates at once. Their matrices are too small for BLAS to share out well."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_info, threadpool_limits

from belief_lab.runs import console

T = TypeVar("T")
R = TypeVar("R")
MOST_THREADS = 4
"""Each holds a candidate's rows."""
MOST_PROCESSES, ITEMS_FOR_A_PROCESS = 16, 8
"""With fewer items, starting a process would cost more than it saves."""


def for_each(items: Collection[T], work: Callable[[T], R], description: str) -> list[R]:
    """In as many threads as BLAS would have used. `work` must draw from a generator of its own."""
    if (threads := min(_allowed(), MOST_THREADS, len(items))) <= 1:
        return [work(item) for item in console.track(items, description)]
    with threadpool_limits(1), ThreadPoolExecutor(threads, "", threadpool_limits, (1,)) as pool:
        return list(console.track(pool.map(work, items), description, len(items)))


def in_processes(work: Callable[[T], R], items: Collection[T]) -> list[R]:
    """For work that is mostly Python's own, which threads would take turns at."""
    processes = min(_allowed(), MOST_PROCESSES, len(items) // ITEMS_FOR_A_PROCESS)
    if processes <= 1:
        return [work(item) for item in items]
    with parallel_config("loky", inner_max_num_threads=1):
        return Parallel(processes, max_nbytes=None)(delayed(work)(item) for item in items)


def _allowed() -> int:
    return min(pool["num_threads"] for pool in threadpool_info())
