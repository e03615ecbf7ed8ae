"""What an operation can ask of a table."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

import polars as pl

from mlstrat_sql.engines import Engine
from mlstrat_sql.engines.duckdb import DuckDB
from mlstrat_sql.engines.in_process import scratch
from mlstrat_sql.errors import InputError, nearest

if TYPE_CHECKING:
    from mlstrat_sql.learning.model import Model

# The columns that assign adds. The macros look for them, so they always reach the query.
DESIGN_COLUMNS = ("score", "block", "arm", "probability", "cluster")


class Source(ABC):
    note = ""  # What a report should say of how the rows were put together.

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = list(columns)
        self._counts = Counter(self.columns)

    def column(self, name: str, advice: str = "") -> str:
        """The table's own spelling of a column. As in SQL, the letter case need not match."""
        if not isinstance(name, str):
            raise InputError(f"A column is named by text, not by {name!r}.")
        matches = [name] * self._counts[name] or self.named(name)
        if len(matches) > 1:
            raise InputError(f"The table has {len(matches)} columns named {name}. Rename one.")
        if not matches:
            raise InputError(
                f"The table has no column {name}. {nearest(name, self.columns)}{advice}"
            )
        return matches[0]

    def named(self, *names: str) -> list[str]:
        """The columns that SQL would take for any of these names."""
        wanted = {name.lower() for name in names}
        return [column for column in self.columns if column.lower() in wanted]

    def shared_with(self, other: "Source", *roles: str | None) -> list[str]:
        """The columns that both tables have, less those that have a role."""
        taken = self.named(*filter(None, roles))
        return [name for name in self.named(*other.columns) if name not in taken]

    def placed_on(self, engine: Engine, columns: Sequence[str]) -> AbstractContextManager[str]:
        """A relation on that engine with at least these columns, copied there only if need be."""
        return engine.dropping(engine.upload(self.frame(columns)))

    def schema(self, columns: Sequence[str]) -> pl.Schema:
        """The types that `frame` would give."""
        return self.frame(columns).schema

    @contextmanager
    def staged(self, columns: Sequence[str]) -> Iterator[tuple[Engine, str]]:
        """An engine and a temporary table there with these columns, for work of several queries."""
        with scratch() as connection:
            engine = DuckDB(connection)
            yield engine, engine.upload(self.frame(columns))

    @abstractmethod
    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        """These columns, brought to the client in row order."""

    @abstractmethod
    def query(self, macro: str, columns: Sequence[str], /, **arguments: object) -> pl.DataFrame:
        """The result of a macro that reads these columns, run where the table lives."""

    @abstractmethod
    def assign(
        self, columns: Sequence[str], model: "Model | None", arguments: Mapping[str, object]
    ) -> Any:
        """The result of the assign macro, as this kind of table. A model first adds `score`."""

    @abstractmethod
    def extend(
        self,
        macro: str,
        columns: Sequence[str],
        other: "Source",
        other_columns: Sequence[str],
        /,
        **arguments: object,
    ) -> Any:
        """As this kind of table, the result of a macro on two that adds columns to rows of this."""
