"""Settings that belong to the whole process, for calls that may overlap in several threads."""

import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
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
def _blas() -> Any:
    """Finding the libraries takes longer than a small fit."""
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS beside NumPy's)
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    return ThreadpoolController().select(user_api="blas")


# How BLAS rounds depends on its number of threads.
ONE_BLAS_THREAD = _Shared(lambda: _blas().limit(limits=1))
# In place of warnings.catch_warnings(), two of which leave their filters behind if they overlap.
OWN_WARNING_FILTERS = _Shared(warnings.catch_warnings)
