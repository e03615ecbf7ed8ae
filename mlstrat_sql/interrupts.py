"""Carries Ctrl-C to where Python does not: out of libraries that wrap it, and into threads."""

import ctypes
import gc
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")

POLL_SECONDS = 0.1


@contextmanager
def interruptible(stop: Callable[[], object] = lambda: None) -> Iterator[None]:
    """On Ctrl-C, call `stop` and raise KeyboardInterrupt, whatever a library has made of it."""
    earlier = sys.exception()  # The caller may be cleaning up after another Ctrl-C.
    try:
        yield
    except BaseException as error:
        cause: BaseException | None = error
        while cause is not None and cause is not earlier:
            if isinstance(cause, KeyboardInterrupt):
                stop()
                raise cause from None
            cause = cause.__cause__ or cause.__context__
        raise


def awaited(future: Future[Result]) -> Result:
    """Its result. A thread that waited without waking could not be interrupted."""
    while not future.done():
        wait([future], POLL_SECONDS)
    return future.result()


def live_instances(kind: type[Result]) -> list[Result]:
    """Those that a caller's variable or any object holds."""
    held = gc.get_referents(*gc.get_objects())
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        held += frame.f_locals.values()
    found = []
    while held:
        found += [each for each in held if type(each) is kind]  # isinstance would wake proxies.
        # The collector does not list a dict or a tuple that can be in no cycle.
        held = gc.get_referents(
            *(each for each in held if type(each) in (dict, tuple) and not gc.is_tracked(each))
        )
    return found


class Workers:
    """The threads that work for one call. Python itself interrupts only the main thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads: set[int] = set()
        self._stops: list[Callable[[], object]] = []

    @contextmanager
    def joined(self) -> Iterator[None]:
        with self._lock:
            self._threads.add(threading.get_ident())
        try:
            yield
        finally:
            with self._lock:
                self._threads.discard(threading.get_ident())

    @contextmanager
    def stopped_by(self, stop: Callable[[], object]) -> Iterator[None]:
        """For a worker that may not run Python for long, unless `stop` is called."""
        with self._lock:
            self._stops.append(stop)
        try:
            yield
        finally:
            with self._lock:
                self._stops.remove(stop)

    def interrupt(self) -> None:
        """Raise KeyboardInterrupt in each, as soon as it next runs Python."""
        with self._lock:
            for thread in self._threads - {threading.get_ident()}:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt)
                )
            self._threads.clear()
            for stop in self._stops:
                stop()
