"""A Spark session. Data crosses as Arrow, since Ibis's route through pandas changes values."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl
from pyspark import inheritable_thread_target
from pyspark.errors import AnalysisException
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from mlstrat_sql.engines.arrow import in_batches
from mlstrat_sql.engines.base import Engine, Shared, log, marked, refusals, unique_name
from mlstrat_sql.interrupts import POLL_SECONDS, awaited, interruptible
from mlstrat_sql.sql.render import evaluate

if TYPE_CHECKING:
    from mlstrat_sql.learning.model import Model

Result = TypeVar("Result")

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
        self.shared = Shared.by(self.session)
        self._checkpoints: dict[str, int] = {}  # The RDD behind each view that has one.

    @property
    def backend(self) -> Any:
        return self._backend

    def query(self, sql: str) -> pl.DataFrame:
        def fetch() -> pl.DataFrame:
            with self._planned(sql) as rows:
                return pl.DataFrame(rows.toArrow()) if rows.columns else pl.DataFrame()

        log(sql)
        return self.cancellable(fetch)

    def snapshot(self, sql: str) -> str:
        def keep() -> None:
            with self._planned(sql) as rows:
                self._checkpoint(name, rows)

        log(sql)
        with self._new_table() as name:
            self.cancellable(keep)
            return name

    def upload(self, frame: pl.DataFrame) -> str:
        rows = in_batches(frame.cast(_SIGNED))
        # Left to itself, Spark would place timestamps without a zone in the session's.
        schema = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
        return self._view(lambda: self.session.createDataFrame(rows, schema))

    def drop(self, name: str) -> None:
        self.cancellable(lambda: self._drop(name))

    def in_transaction(self) -> bool:
        return False

    def cancellable(self, work: Callable[[], Result]) -> Result:
        """Runs on a thread of its own, since Ctrl-C in a call to the JVM would break that call."""
        context, tag = self.session.sparkContext, unique_name("job")

        def tagged() -> Result:
            context.addJobTag(tag)
            context.setInterruptOnCancel(True)
            return work()

        def cancel() -> None:
            while not job.done():  # A query is many jobs, and the next may just be starting.
                context.cancelJobsWithTag(tag)
                wait([job], POLL_SECONDS)

        with ThreadPoolExecutor(1) as pool:
            with interruptible():
                job: Future[Result] = pool.submit(inheritable_thread_target(self.session)(tagged))
            with interruptible(cancel), refusals():
                return awaited(job)

    @contextmanager
    def scored(self, relation: str, model: "Model", covariates: Sequence[str]) -> Iterator[str]:
        cohort = self.cancellable(lambda: self.session.sql(f"select * from {relation} as t"))
        stored = self.session.sparkContext.broadcast(model.to_bytes())
        # mapInArrow would misread a name with a dot or a backtick, so columns go by number.
        numbers = {name: f"c{place}" for place, name in enumerate(cohort.columns)}
        names = list(covariates)

        def score(batches: Iterator[Any]) -> Iterator[Any]:
            import pyarrow as pa

            from mlstrat_sql.learning.model import Model

            loaded = Model.from_bytes(stored.value)
            for batch in batches:
                with marked():
                    columns = [pl.Series(name, batch[numbers[name]]) for name in names]
                    scores = loaded.score_columns(columns)
                yield batch.append_column("score", pa.array(scores))

        def with_scores() -> Any:
            numbered = cohort.toDF(*numbers.values())
            schema = StructType(list(numbered.schema)).add("score", "double")
            return numbered.mapInArrow(score, schema).toDF(*numbers, "score")

        try:
            with self.dropping(self._view(with_scores)) as name:
                yield name
        finally:
            stored.destroy()

    @contextmanager
    def _planned(self, sql: str) -> Iterator[Any]:
        """The query, with its materialized steps already run.

        Spark copies a step into every place that reads it, so the plan of a long chain would
        grow exponentially. A checkpoint cuts the chain.
        """
        if evaluate("as_materialized", dialect="spark") not in sql:  # No macro wrote it.
            yield self.session.sql(sql)
            return
        steps, final = evaluate("spark_split_steps", sql, re)
        definitions: dict[str, str] = {}

        def planned(query: str) -> Any:
            return self.session.sql(evaluate("spark_with_steps", definitions, query, re))

        with ExitStack() as views:
            for step in steps:
                body = step["body"]
                if step["is_materialized"]:
                    views.callback(self._drop, view := unique_name("rows"))
                    self._checkpoint(view, planned(body))
                    body = f"select * from {view}"
                definitions[step["name"]] = body
            yield planned(final)

    def _view(self, rows: Callable[[], Any]) -> str:
        with self._new_table() as name:
            self.cancellable(lambda: rows().createTempView(name))
            return name

    def _checkpoint(self, name: str, rows: Any) -> None:
        kept = rows.localCheckpoint()
        self._checkpoints[name] = kept._jdf.logicalPlan().rdd().id()
        kept.createTempView(name)

    def _drop(self, name: str) -> None:
        self.session.catalog.dropTempView(name)
        # Spark would hold the blocks until the JVM next collected its garbage.
        if (rdd := self._checkpoints.pop(name, None)) is not None:
            self.session.sparkContext._jsc.sc().unpersistRDD(rdd, False)

    def _handed_over(self, name: str, database: tuple[str, str] | None = None) -> Any:
        table = super()._handed_over(name)
        del self._checkpoints[name]  # Only Spark knows when no DataFrame reads it any more.
        return table

    def _unread(self, tables: set[str]) -> set[str]:
        def definitions() -> Iterator[str]:
            for view in self.session.sql("show views").where("isTemporary").collect():
                if not view.viewName.startswith("mlstrat_rows_"):
                    with suppress(AnalysisException):  # It is gone, or was already broken.
                        rows = self.session.table(self.quote(view.viewName))
                        yield rows._jdf.queryExecution().analyzed().toString()

        text = self.cancellable(lambda: " ".join(definitions()))
        return {name for name in tables if name not in text}
