"""What the product needs from a connection."""

import logging
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl

from mlstrat_sql.errors import MARK, InputError
from mlstrat_sql.sql.render import render

if TYPE_CHECKING:
    from mlstrat_sql.learning.model import Model

LOG = logging.getLogger("mlstrat_sql")

# A refusal ends where the engine's own report resumes.
_REFUSAL = re.compile(
    f'{MARK}(.*?)(?:\n\nAt:|\n\nLINE \\d|"\nCONTEXT|"\\Z| SQLSTATE|\n\n\tat |\\Z)', re.DOTALL
)


@contextmanager
def refusals() -> Iterator[None]:
    """Raise what a macro or function refused as an InputError, with the message alone."""
    try:
        yield
    except Exception as error:
        if refusal := _REFUSAL.search(str(error)):
            raise InputError(refusal[1].strip()) from None
        raise


@contextmanager
def marked() -> Iterator[None]:
    """For Python that an engine calls, so that `refusals` finds its InputError again."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{MARK}{error}") from None


def unique_name(purpose: str) -> str:
    return f"mlstrat_{purpose}_{uuid.uuid4().hex}"


class Engine(ABC):
    """One connection. A `relation` is SQL that can follow FROM: a name, or a query in brackets."""

    dialect: ClassVar[str]

    @property
    @abstractmethod
    def backend(self) -> Any:
        """The Ibis backend on this connection."""

    @abstractmethod
    def query(self, sql: str) -> pl.DataFrame:
        """The rows of a query, with their values exact. Any other statement gives no columns."""

    @abstractmethod
    def snapshot(self, sql: str) -> str:
        """Run a query now, and name a table of its rows that lasts as long as the connection."""

    @abstractmethod
    def upload(self, frame: pl.DataFrame) -> str:
        """Name a table of a frame's rows that lasts as long as the connection."""

    @abstractmethod
    def drop(self, name: str) -> None:
        """Drop what `snapshot` or `upload` made."""

    @abstractmethod
    def scored(
        self, relation: str, model: "Model", covariates: Sequence[str]
    ) -> AbstractContextManager[str]:
        """A relation of the same rows with `score`, from their columns for the model's inputs."""

    def render(self, macro: str, /, *arguments: object, **keywords: object) -> str:
        return render(macro, *arguments, dialect=self.dialect, **keywords)

    def quote(self, name: str) -> str:
        return self.render("quote", name)

    def literal(self, text: str) -> str:
        return self.render("literal", text)

    def relation(self, table: Any) -> str:
        """An Ibis table of this connection."""
        self.backend._run_pre_execute_hooks(table)  # Sends over any memtables in it.
        return f"({self.backend.compile(table)})"

    def snapshot_table(self, name: str) -> Any:
        """What `snapshot` made, as the kind of table that users of this connection hold."""
        return self.backend.table(name)

    @contextmanager
    def dropping(self, name: str) -> Iterator[str]:
        try:
            yield name
        finally:
            self.drop(name)
