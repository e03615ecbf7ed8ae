"""What the product adds to the Ibis tables and backends that it hands to users."""

import inspect
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, wraps
from typing import Any

import ibis


def watched(table: Any, release: Callable[[], object]) -> Any:
    """The table. `release` is called once neither it nor any expression built on it is left."""
    finalizer = weakref.finalize(table.op(), release)

    def for_good(method: Callable[..., Any]) -> Callable[..., Any]:
        """What this method gives can read the table at any time, without holding it."""

        @wraps(method)
        def call(*arguments: Any, **keywords: Any) -> Any:
            finalizer.detach()
            return method(*arguments, **keywords)

        return call

    class Table(ibis.Table):  # type: ignore[misc]
        __slots__ = ()
        get_name = for_good(ibis.Table.get_name)
        unbind = for_good(ibis.Table.unbind)
        to_pyarrow_batches = for_good(ibis.Table.to_pyarrow_batches)

        def __reduce__(self) -> Any:
            return ibis.Table, (self.op(),)

    return Table(table.op())


def taking_turns(backend: Any, lock: AbstractContextManager[Any]) -> Any:
    """The backend, whose calls now hold `lock`. Ibis itself leaves threads to collide."""
    backend._mlstrat_lock, backend.__class__ = lock, _locking(backend.__class__)
    return backend


@cache
def _locking(base: type) -> type:
    """It keeps the name of `base`, by which Ibis tells whether two backends are the same."""

    def locked(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
            with self._mlstrat_lock:
                return method(self, *arguments, **keywords)

        return call

    members: dict[str, Any] = {
        name: locked(method)
        for name, method in inspect.getmembers_static(base, inspect.isfunction)
        if not name.startswith("_")
    }
    members["__module__"] = base.__module__
    members["__reduce__"] = lambda self: (base, (), self.__getstate__())
    return type(base.__name__, (base,), members)
