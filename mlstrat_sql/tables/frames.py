"""Tables held in Python. Only the columns that a macro reads pass through DuckDB."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from mlstrat_sql.engines.arrow import without_intervals
from mlstrat_sql.engines.base import unique_name
from mlstrat_sql.engines.in_process import query_frames
from mlstrat_sql.errors import InputError
from mlstrat_sql.sql.render import evaluate, render
from mlstrat_sql.tables.source import Source
from mlstrat_sql.tables.warehouse import WarehouseSource

if TYPE_CHECKING:
    from mlstrat_sql.learning.model import Model


class FrameSource(Source):
    @abstractmethod
    def _series(self, name: str) -> pl.Series: ...

    @abstractmethod
    def _with_columns(self, added: pl.DataFrame) -> Any:
        """The table as it was given, so that its types, order and index survive."""

    @abstractmethod
    def _rows(self, positions: pl.Series) -> "FrameSource": ...

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        return pl.DataFrame([self._series(name) for name in dict.fromkeys(columns)])

    def query(self, macro: str, columns: Sequence[str], /, **arguments: object) -> pl.DataFrame:
        sql = render(macro, "mlstrat_table", **arguments)
        return query_frames(sql, mlstrat_table=self.frame(columns))

    def assign(
        self, columns: Sequence[str], model: "Model | None", arguments: Mapping[str, Any]
    ) -> Any:
        design, row = evaluate("design", **arguments), unique_name("row")
        scores = [] if model is None else [model.predict(self)]
        cohort = pl.DataFrame([*self.frame(columns), *scores])
        dealt = query_frames(
            render("assign_rows", "mlstrat_table", row, design),
            mlstrat_table=cohort.with_row_index(row),
        )
        block, arm = (np.empty(cohort.height, dtype) for dtype in (np.int64, np.uint8))
        rows = dealt["row_index"].to_numpy()
        block[rows], arm[rows] = dealt["block"].to_numpy(), dealt["arm_index"].to_numpy()

        added = {series.name: series for series in scores}
        if design["score"] is None:
            added["score"] = pl.Series(dtype=pl.Float64).extend_constant(None, cohort.height)
        elif design["adds_score"]:
            added["score"] = cohort[design["score"]].cast(pl.Float64)
        added["block"] = pl.Series(block)
        added["arm"] = pl.Series(design["arms"]).gather(arm)
        added["probability"] = pl.Series(np.divide(design["weights"], design["cycle"])[arm])
        if design["adds_cluster"]:
            added["cluster"] = cohort[design["cluster"]]
        return self._with_columns(pl.DataFrame(added))

    def extend(
        self,
        macro: str,
        columns: Sequence[str],
        other: Source,
        other_columns: Sequence[str],
        /,
        **arguments: object,
    ) -> Any:
        row = unique_name("row")
        own = self.frame(columns).with_row_index(row).cast({row: pl.Int64})
        if isinstance(other, WarehouseSource):
            engine = other.engine
            with engine.dropping(engine.upload(own)) as first:
                result = engine.query(engine.render(macro, first, other.relation, **arguments))
        else:
            sql = render(macro, "mlstrat_first", "mlstrat_second", **arguments)
            result = query_frames(sql, mlstrat_first=own, mlstrat_second=other.frame(other_columns))
        result = result.sort(row)
        return self._rows(result[row])._with_columns(result[:, own.width :])


class PolarsSource(FrameSource):
    def __init__(self, table: pl.DataFrame) -> None:
        super().__init__(table.columns)
        self._table = table

    def _series(self, name: str) -> pl.Series:
        return self._table.get_column(name)

    def _with_columns(self, added: pl.DataFrame) -> Any:
        return self._table.hstack(added)

    def _rows(self, positions: pl.Series) -> FrameSource:
        return PolarsSource(self._table[positions])


class LazySource(Source):
    """Collected once for each request, since two runs of a plan may differ in their row order."""

    def __init__(self, table: pl.LazyFrame) -> None:
        super().__init__(table.collect_schema().names())
        self._table = table

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        return self._selected(columns).collect()

    def schema(self, columns: Sequence[str]) -> pl.Schema:
        return self._selected(columns).collect_schema()

    def _selected(self, columns: Sequence[str]) -> pl.LazyFrame:
        # polars reads some names as patterns, so columns are picked by position.
        positions = [self.columns.index(name) for name in dict.fromkeys(columns)]
        return self._table.select(pl.nth(positions))

    def query(self, macro: str, columns: Sequence[str], /, **arguments: object) -> pl.DataFrame:
        return PolarsSource(self.frame(columns)).query(macro, columns, **arguments)

    def assign(
        self, columns: Sequence[str], model: "Model | None", arguments: Mapping[str, object]
    ) -> Any:
        return PolarsSource(self._table.collect()).assign(columns, model, arguments).lazy()

    def extend(self, macro: str, /, *tables: Any, **arguments: object) -> Any:
        return PolarsSource(self._table.collect()).extend(macro, *tables, **arguments).lazy()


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
        return _from_arrow(name, values)

    def _with_columns(self, added: pl.DataFrame) -> Any:
        return self._table.assign(**{series.name: series.to_pandas().array for series in added})

    def _rows(self, positions: pl.Series) -> FrameSource:
        return PandasSource(self._table.iloc[positions.to_numpy()])


class ArrowSource(FrameSource):
    def __init__(self, table: Any) -> None:
        super().__init__(table.column_names)
        self._table = table

    def _series(self, name: str) -> pl.Series:
        return _from_arrow(name, self._table.column(name))

    def _with_columns(self, added: pl.DataFrame) -> Any:
        table = self._table
        for series in added:
            table = table.append_column(series.name, series.to_arrow())
        return table

    def _rows(self, positions: pl.Series) -> FrameSource:
        return ArrowSource(self._table.take(positions.to_arrow()))


def _from_arrow(name: str, values: Any) -> pl.Series:
    if getattr(values.type, "extension_name", None) == "arrow.uuid":  # polars would see bytes.
        return pl.Series(name, [value and str(value) for value in values.to_pylist()], pl.String)
    return pl.Series(name, without_intervals(values))
