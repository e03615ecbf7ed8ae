"""A Spark session. Data crosses as Arrow, since Ibis's route through pandas changes values."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import polars as pl

from mlstrat_sql.engines.base import LOG, Engine, marked, refusals, unique_name
from mlstrat_sql.engines.duckdb import in_batches
from mlstrat_sql.sql.steps import split_steps, with_steps

if TYPE_CHECKING:
    from mlstrat_sql.learning.model import Model

# Spark has no unsigned integers.
_SIGNED: dict[Any, Any] = {
    pl.UInt8: pl.Int16,
    pl.UInt16: pl.Int32,
    pl.UInt32: pl.Int64,
    pl.UInt64: pl.Decimal(20, 0),
}


class Spark(Engine):
    dialect = "spark"

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self.session = backend._session

    @property
    def backend(self) -> Any:
        return self._backend

    def query(self, sql: str) -> pl.DataFrame:
        with refusals(), self._planned(sql) as rows:
            return pl.DataFrame(rows.toArrow()) if rows.columns else pl.DataFrame()

    def snapshot(self, sql: str) -> str:
        with refusals(), self._planned(sql) as rows:
            return self._view(rows.localCheckpoint())

    def upload(self, frame: pl.DataFrame) -> str:
        from pyspark.sql.pandas.types import from_arrow_schema

        rows = in_batches(frame.cast(_SIGNED))
        # Left to itself, Spark would place timestamps without a zone in the session's.
        schema = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
        return self._view(self.session.createDataFrame(rows, schema))

    def drop(self, name: str) -> None:
        self.session.catalog.dropTempView(name)

    @contextmanager
    def scored(self, relation: str, model: "Model", covariates: Sequence[str]) -> Iterator[str]:
        from pyspark.sql.types import StructType

        cohort = self.session.sql(f"select * from {relation} as t")
        stored = self.session.sparkContext.broadcast(model.to_bytes())
        names = list(covariates)

        def score(batches: Iterator[Any]) -> Iterator[Any]:
            import pyarrow as pa

            from mlstrat_sql.learning.model import Model

            loaded = Model.from_bytes(stored.value)
            for batch in batches:
                with marked():
                    scores = loaded.score_columns([pl.Series(name, batch[name]) for name in names])
                yield batch.append_column("score", pa.array(scores))

        schema = StructType(list(cohort.schema)).add("score", "double")
        with self.dropping(self._view(cohort.mapInArrow(score, schema))) as name:
            yield name

    @contextmanager
    def _planned(self, sql: str) -> Iterator[Any]:
        """The query, with its materialized steps already run.

        Spark copies a step into every place that reads it, so the plan of a long chain would
        grow exponentially. A checkpoint cuts the chain.
        """
        LOG.debug("%s", sql)
        steps, final = split_steps(sql)
        definitions: dict[str, str] = {}
        with ExitStack() as views:
            for name, is_materialized, body in steps:
                if is_materialized:
                    rows = self.session.sql(with_steps(definitions, body)).localCheckpoint()
                    body = f"select * from {views.enter_context(self.dropping(self._view(rows)))}"
                definitions[name] = body
            yield self.session.sql(with_steps(definitions, final))

    def _view(self, rows: Any) -> str:
        name = unique_name("rows")
        rows.createTempView(name)
        return name
