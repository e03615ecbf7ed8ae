"""How kernels are compiled and spread over cores.

Kernels release the GIL and run on plain threads. numba's own parallel loops can abort the
process when two threads enter them at once, as DuckDB's and polars' workers do.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import numba

from mlstrat_sql.interrupts import Workers, awaited, interruptible

Kernel = TypeVar("Kernel", bound=Callable[..., Any])
Task = TypeVar("Task")
Result = TypeVar("Result")

CORES: int = numba.config.NUMBA_NUM_THREADS


def compiled(function: Kernel) -> Kernel:
    """Compile on first use, and keep the machine code on disk where there is a place for it."""
    # No kernel is passed around as a value, which alone needs the C wrapper.
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(Kernel, numba.njit(function, cache=True, **options))
    except RuntimeError:  # Neither the install nor the home directory is writable.
        return cast(Kernel, numba.njit(function, **options))


def on_all_cores(work: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """Results in the order of the tasks. Ctrl-C stops the running ones, and cancels the rest."""
    pending, workers = list(tasks), Workers()
    if len(pending) < 2:
        with interruptible():
            return [work(task) for task in pending]

    def run(task: Task) -> Result:
        with workers.joined():
            return work(task)

    with ThreadPoolExecutor(CORES) as pool, interruptible(workers.interrupt):
        try:
            return list(map(awaited, [pool.submit(run, task) for task in pending]))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
