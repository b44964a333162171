"""Work on several candidates at once. Their matrices are too small for BLAS to share out well."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_info, threadpool_limits

from belief_lab.runs import console

T = TypeVar("T")
R = TypeVar("R")
MOST_THREADS = 4
"""Each holds a candidate's rows."""


def for_each(items: Collection[T], work: Callable[[T], R], description: str) -> list[R]:
    """In as many threads as BLAS would have used. `work` must draw from a generator of its own."""
    allowed = min(pool["num_threads"] for pool in threadpool_info())
    if (threads := min(allowed, MOST_THREADS, len(items))) <= 1:
        return [work(item) for item in console.track(items, description)]
    with threadpool_limits(1), ThreadPoolExecutor(threads, "", threadpool_limits, (1,)) as pool:
        return list(console.track(pool.map(work, items), description, len(items)))
