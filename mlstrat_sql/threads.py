"""Settings that belong to the whole process, for calls that may overlap in several threads."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any


class _Shared:
    """The first thread in applies a setting, and the last one out restores what was there."""

    def __init__(self, setting: Callable[[], AbstractContextManager[Any]]) -> None:
        self._setting, self._applied = setting, ExitStack()
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._applied.enter_context(self._setting())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._applied.close()


@cache
def _blas_libraries() -> list[Any]:
    """Finding them takes longer than a small fit."""
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS beside NumPy's)
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(library: Any, count: int) -> None:
    # From 3.8, threadpoolctl ignores all threads but the first that set a limit.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(count)
    release(force=True)


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    with ExitStack() as restore:
        for library in _blas_libraries():
            restore.callback(_set_threads, library, library.num_threads)
            _set_threads(library, 1)
        yield


# How BLAS rounds depends on its number of threads.
ONE_BLAS_THREAD = _Shared(_one_blas_thread)
# In place of warnings.catch_warnings(), two of which leave their filters behind if they overlap.
OWN_WARNING_FILTERS = _Shared(warnings.catch_warnings)
