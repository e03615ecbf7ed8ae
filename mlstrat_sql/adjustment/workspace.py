"""An experiment's rows, held in an engine while its adjustment is learned."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from mlstrat_sql.engines import Engine

FOLDS = 5


class Prediction(NamedTuple):
    """A table of `columns` for each `id`, which is in the rows' column `key`."""

    table: str = ""
    key: str = ""
    columns: Sequence[str] = ()
    slopes: Sequence[int] = ()  # Of each arm, where they were fitted in sample.
    note: str = ""


@dataclass(frozen=True)
class Workspace:
    """`layout` tells the macros where the rows and their design are. `folds` is a table of the
    fold of each of the randomized `units`, which are clusters where there are any."""

    engine: Engine
    layout: dict[str, Any]
    folds: str
    units: int
    blocks: int
    score: str | None
    is_local: bool  # The rows came from the client, so fetching them costs nothing.
    tables: ExitStack

    def query(self, macro: str, /, *arguments: object) -> pl.DataFrame:
        return self.engine.query(self.engine.render(macro, *arguments))

    def keep(self, sql: str) -> str:
        """A table that lasts until the analysis ends."""
        return self.tables.enter_context(self.engine.dropping(self.engine.snapshot(sql)))
