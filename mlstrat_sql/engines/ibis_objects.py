"""What the product adds to the Ibis tables and backends that it hands to users."""

import inspect
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any

import ibis


def watched(table: Any, release: Callable[[], object]) -> Any:
    """The table. `release` is called once neither it nor any expression built on it is left."""
    finalizer = weakref.finalize(table.op(), release)

    class Table(ibis.Table):  # type: ignore[misc]
        __slots__ = ()

        def get_name(self) -> str:
            finalizer.detach()  # Whoever has the name may read the table at any time.
            return str(super().get_name())

    return Table(table.op())


def taking_turns(backend: Any, lock: AbstractContextManager[Any]) -> Any:
    """The backend, whose calls now hold `lock`. Ibis itself leaves threads to collide."""
    reference = weakref.ref(backend)  # A cycle would keep a forgotten file locked.

    def locked(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call(*arguments: Any, **keywords: Any) -> Any:
            with lock:
                return method(reference(), *arguments, **keywords)

        return call

    for name, method in inspect.getmembers_static(type(backend), inspect.isfunction):
        if not name.startswith("_"):
            setattr(backend, name, locked(method))
    return backend
