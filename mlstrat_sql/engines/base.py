"""What the product needs from a connection."""

import logging
import re
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakKeyDictionary

import polars as pl

from mlstrat_sql.errors import MARK, InputError, hide_passwords, without_passwords
from mlstrat_sql.interrupts import Workers
from mlstrat_sql.sql.render import render

if TYPE_CHECKING:
    from mlstrat_sql.learning.model import Model

_LOG = logging.getLogger("mlstrat_sql")
_INTERRUPTED = "Interrupted."
_RESULT = re.compile("mlstrat_rows_[0-9a-f]{32}")
_NAMED: set[str] = set()  # The results that users have read by name.

# A refusal ends where the engine's own report resumes.
_REFUSAL = re.compile(
    f'{MARK}(.*?)(?:\n\nAt:|\n\nLINE \\d|"\nCONTEXT|"\\Z| SQLSTATE|\n\n\tat |\\Z)', re.DOTALL
)


def log(sql: str) -> None:
    if _LOG.isEnabledFor(logging.DEBUG):
        _LOG.debug("%s", without_passwords(sql))


@contextmanager
def refusals() -> Iterator[None]:
    """Raise what a macro or function refused as an InputError, with the message alone."""
    try:
        yield
    except Exception as error:
        if not (refusal := _REFUSAL.search(str(error))):
            hide_passwords(error)  # The engine may quote the statement.
            raise
        message = refusal[1].strip()
        raise (KeyboardInterrupt() if message == _INTERRUPTED else InputError(message)) from None


@contextmanager
def marked() -> Iterator[None]:
    """For Python that an engine calls, so that `refusals` finds its InputError or Ctrl-C again."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{MARK}{error}") from None
    except KeyboardInterrupt:
        raise InterruptedError(f"{MARK}{_INTERRUPTED}") from None


def unique_name(purpose: str) -> str:
    return f"mlstrat_{purpose}_{uuid.uuid4().hex}"


class Shared:
    """What all the engines on one connection have in common."""

    def __init__(self) -> None:
        # Held for a statement, or for a whole transaction.
        self.lock = threading.RLock()
        # The tables of results that the user no longer holds.
        self.released: set[str] = set()
        # The threads on which the running statement calls Python.
        self.workers = Workers()

    @classmethod
    def by(cls, connection: object) -> "Shared":
        return _SHARED.setdefault(connection, cls())


_SHARED: WeakKeyDictionary[object, Shared] = WeakKeyDictionary()


class Engine(ABC):
    """One connection. A `relation` is SQL that can follow FROM: a name, or a query in brackets."""

    dialect: ClassVar[str]
    shared: Shared

    @property
    @abstractmethod
    def backend(self) -> Any:
        """The Ibis backend on this connection."""

    @abstractmethod
    def query(self, sql: str) -> pl.DataFrame:
        """The rows of a query, with their values exact. Any other statement gives no columns."""

    @abstractmethod
    def snapshot(self, sql: str) -> str:
        """Run a query now, and name a temporary table of its rows."""

    @abstractmethod
    def upload(self, frame: pl.DataFrame) -> str:
        """Name a temporary table of a frame's rows."""

    @abstractmethod
    def drop(self, name: str) -> None:
        """Drop what `snapshot` or `upload` made, if it is there."""

    @abstractmethod
    def scored(
        self, relation: str, model: "Model", covariates: Sequence[str]
    ) -> AbstractContextManager[str]:
        """A relation of the same rows with `score`, from their columns for the model's inputs."""

    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    def _unread(self, tables: set[str]) -> set[str]:
        """Those of these temporary tables that no view reads."""

    def render(self, macro: str, /, *arguments: object, **keywords: object) -> str:
        return render(macro, *arguments, dialect=self.dialect, **keywords)

    def quote(self, name: str) -> str:
        return self.render("quote", name)

    def literal(self, text: str) -> str:
        return self.render("literal", text)

    def relation(self, table: Any) -> str:
        """An Ibis table of this connection."""
        with self.shared.lock:
            self.backend._run_pre_execute_hooks(table)  # Sends over any memtables in it.
            return f"({self.backend.compile(table)})"

    def table(self, name: str, database: str | tuple[str, str] | None = None) -> Any:
        with self.shared.lock:
            return self.backend.table(name, database=database)

    def table_names(self, database: str | None = None) -> list[str]:
        with self.shared.lock:
            return list(self.backend.list_tables(database=database))

    def result(self, sql: str) -> Any:
        """Run a query now, for the user to hold as this connection's kind of table.

        A lazy result would change with its input, and so could deal new arms.
        """
        name = self.snapshot(sql)
        with self._dropped_on_interrupt(name):
            return self._handed_over(name)

    def keep(self, named_in: str) -> None:
        """The user reads these results by name, and may go on after letting go of them."""
        _NAMED.update(_RESULT.findall(named_in))
        self.tidy()

    def tidy(self, named_in: str = "") -> None:
        """Drop the results that nobody can read any more. Those `named_in` some SQL stay for good.

        The garbage collector only marks them. A statement at a moment of its choosing could cut
        short a stream that the user is reading.
        """
        if not self._released():
            return
        with self.shared.lock:
            self._forget(self._released() & {*_NAMED, *_RESULT.findall(named_in)})
            if not self.in_transaction():  # A rollback would bring them back.
                for name in self._unread(self._released()):
                    self.drop(name)
                    self._forget({name})

    @contextmanager
    def dropping(self, name: str) -> Iterator[str]:
        try:
            yield name
        finally:
            with self._dropped_on_interrupt(name):
                self.drop(name)

    @contextmanager
    def _dropped_on_interrupt(self, name: str) -> Iterator[str]:
        """Ctrl-C can come just before or just after a statement has had its effect."""
        try:
            yield name
        except KeyboardInterrupt:
            self.drop(name)
            raise

    def _new_table(self) -> AbstractContextManager[str]:
        return self._dropped_on_interrupt(unique_name("rows"))

    def _handed_over(self, name: str, database: tuple[str, str] | None = None) -> Any:
        from mlstrat_sql.engines.ibis_objects import watched

        return watched(self.table(name, database), partial(self.shared.released.add, name))

    def _released(self) -> set[str]:
        return self.shared.released.copy()

    def _forget(self, names: set[str]) -> None:
        self.shared.released -= names
