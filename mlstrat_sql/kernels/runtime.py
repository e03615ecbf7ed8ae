"""How kernels are compiled and spread over cores.

Kernels release the GIL and run on plain threads. numba's own parallel loops can abort the
process when two threads enter them at once, as DuckDB's and polars' workers do.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])
Task = TypeVar("Task")
Result = TypeVar("Result")

CORES: int = numba.config.NUMBA_NUM_THREADS


def compiled(function: Kernel) -> Kernel:
    """Compile on first use, and keep the machine code on disk where there is a place for it."""
    try:
        return cast(Kernel, numba.njit(function, nogil=True, error_model="numpy", cache=True))
    except RuntimeError:  # Neither the install nor the home directory is writable.
        return cast(Kernel, numba.njit(function, nogil=True, error_model="numpy"))


def on_all_cores(work: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """Results in the order of the tasks. An interrupt cancels the tasks not yet started."""
    pending = list(tasks)
    if len(pending) < 2:
        return [work(task) for task in pending]
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(work, pending))
