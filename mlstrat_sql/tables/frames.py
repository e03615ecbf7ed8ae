"""Tables held in Python. Only the columns that a macro reads pass through DuckDB."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from mlstrat_sql.engines.duckdb import query_frames, unique_name
from mlstrat_sql.errors import InputError
from mlstrat_sql.sql.render import render
from mlstrat_sql.tables.source import Source

if TYPE_CHECKING:
    from mlstrat_sql.learning.model import Model


class FrameSource(Source):
    @abstractmethod
    def _series(self, name: str) -> pl.Series: ...

    @abstractmethod
    def _with_columns(self, added: pl.DataFrame) -> Any:
        """The table as it was given, so that its types, order and index survive."""

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        return pl.DataFrame([self._series(name) for name in dict.fromkeys(columns)])

    def query(self, macro: str, columns: Sequence[str], /, **arguments: object) -> pl.DataFrame:
        sql = render(macro, "mlstrat_table", **arguments)
        return query_frames(sql, mlstrat_table=_for_duckdb(self.frame(columns)))

    def assign(
        self, columns: Sequence[str], model: "Model | None", arguments: Mapping[str, object]
    ) -> Any:
        row = unique_name("row")
        sql = render("assign_rows", "mlstrat_table", row, **arguments)
        scores = [] if model is None else [self.scores(model)]
        cohort = _for_duckdb(self.frame(columns)).hstack(scores).with_row_index(row)
        added = query_frames(sql, mlstrat_table=cohort)
        order = np.empty(added.height, np.int64)
        order[added.drop_in_place(row).to_numpy()] = np.arange(added.height)
        return self._with_columns(pl.DataFrame([*scores, *added[order]]))


class PolarsSource(FrameSource):
    def __init__(self, table: pl.DataFrame) -> None:
        super().__init__(table.columns)
        self._table = table

    def _series(self, name: str) -> pl.Series:
        return self._table.get_column(name)

    def _with_columns(self, added: pl.DataFrame) -> Any:
        return self._table.hstack(added)


class LazySource(Source):
    """Collected once for each request, since two runs of a plan may differ in their row order."""

    def __init__(self, table: pl.LazyFrame) -> None:
        super().__init__(table.collect_schema().names())
        self._table = table

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        # polars reads some names as patterns, so columns are picked by position.
        positions = [self.columns.index(name) for name in dict.fromkeys(columns)]
        return self._table.select(pl.nth(positions)).collect()

    def query(self, macro: str, columns: Sequence[str], /, **arguments: object) -> pl.DataFrame:
        return PolarsSource(self.frame(columns)).query(macro, columns, **arguments)

    def assign(
        self, columns: Sequence[str], model: "Model | None", arguments: Mapping[str, object]
    ) -> Any:
        return PolarsSource(self._table.collect()).assign(columns, model, arguments).lazy()


class PandasSource(FrameSource):
    def __init__(self, table: Any) -> None:
        super().__init__([str(name) for name in table.columns])
        self._table = table

    def _series(self, name: str) -> pl.Series:
        import pyarrow as pa

        try:
            values = pa.array(self._table.iloc[:, self.columns.index(name)], from_pandas=True)
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(
                f"The values of {name} do not fit one type ({error}). Convert it with astype."
            ) from error
        return pl.Series(name, values)

    def _with_columns(self, added: pl.DataFrame) -> Any:
        return self._table.assign(**{series.name: series.to_pandas().array for series in added})


class ArrowSource(FrameSource):
    def __init__(self, table: Any) -> None:
        super().__init__(table.column_names)
        self._table = table

    def _series(self, name: str) -> pl.Series:
        return pl.Series(name, self._table.column(name))

    def _with_columns(self, added: pl.DataFrame) -> Any:
        table = self._table
        for series in added:
            table = table.append_column(series.name, series.to_arrow())
        return table


def _for_duckdb(frame: pl.DataFrame) -> pl.DataFrame:
    seen: dict[str, str] = {}
    for name, dtype in frame.schema.items():
        if (twin := seen.setdefault(name.lower(), name)) != name:
            raise InputError(f"SQL cannot tell the columns {twin} and {name} apart. Rename one.")
        if dtype == pl.Object:
            raise InputError(f"{name} holds Python objects. Convert it to text or numbers.")
    # Arrow has no 128-bit integers.
    return frame.cast({pl.Int128: pl.Decimal(38, 0), pl.UInt128: pl.Decimal(38, 0)})
