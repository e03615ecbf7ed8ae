"""Tables that live in DuckDB, as a relation or an Ibis table. The work runs on their connection."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
import polars as pl

from mlstrat_sql.engines.duckdb import LOG, literal, quote, refusals, to_polars, unique_name
from mlstrat_sql.errors import InputError
from mlstrat_sql.sql.render import render
from mlstrat_sql.tables.source import Source

if TYPE_CHECKING:
    from mlstrat_sql.learning.model import Model


class RelationSource(Source):
    def __init__(self, relation: duckdb.DuckDBPyRelation) -> None:
        super().__init__(relation.columns)
        self._relation = relation
        self._view = unique_name("table")

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        with refusals():
            return to_polars(self._relation.project(", ".join(map(quote, dict.fromkeys(columns)))))

    def query(self, macro: str, columns: Sequence[str], /, **arguments: object) -> pl.DataFrame:
        with self._viewed():
            return self._run(render(macro, self._view, **arguments)).pl()

    def assign(
        self, columns: Sequence[str], model: "Model | None", arguments: Mapping[str, object]
    ) -> Any:
        # A lazy result would deal new arms whenever the cohort had changed.
        plan = unique_name("plan")
        with self._viewed(), ExitStack() as cleanup:
            cohort = self._view if model is None else self._scored(model, cleanup)
            self._run(f"CREATE TEMP TABLE {plan} AS {render('assign', cohort, **arguments)}")
            return self._table(plan)

    def _table(self, name: str) -> Any:
        return self._run(f"FROM {name}")

    def _scored(self, model: "Model", cleanup: ExitStack) -> str:
        """A query for the rows with their scores.

        A relation does not give out its connection, so the scores come back through a file.
        """
        snapshot, row = unique_name("cohort"), unique_name("row")
        numbered = f"SELECT *, row_number() OVER () AS {row} FROM {self._view}"
        self._run(f"CREATE TEMP TABLE {snapshot} AS {numbered}")
        cleanup.callback(self._drop, f"TABLE {snapshot}")
        covariates = [self.column(name) for name in model.covariates]
        rows = RelationSource(self._run(f"FROM {snapshot}")).frame([row, *covariates])
        path = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "scores.parquet")
        pl.DataFrame([rows[row], model.predict(rows)]).write_parquet(path)
        return (
            f"(SELECT * EXCLUDE ({row}) FROM {snapshot} "
            f"JOIN read_parquet({literal(str(path))}) USING ({row}))"
        )

    def _run(self, sql: str) -> duckdb.DuckDBPyRelation:
        """A query comes back lazy; any other statement has run."""
        LOG.debug("%s", sql)
        return self._relation.query(self._view, sql)

    @contextmanager
    def _viewed(self) -> Iterator[None]:
        """Running SQL on a relation leaves a view of it behind."""
        try:
            with refusals():
                yield
        finally:
            self._drop(f"VIEW {self._view}")

    def _drop(self, what: str) -> None:
        # A failed transaction takes no statement, and its rollback drops the object.
        with suppress(duckdb.Error):
            self._relation.query(self._view, f"DROP {what}")


class IbisSource(RelationSource):
    def __init__(self, table: Any) -> None:
        import ibis

        self._backend = ibis.get_backend(table)
        if self._backend.name != "duckdb":
            raise InputError(
                f"This table is in {self._backend.name}, and this version runs on DuckDB only. "
                "Bring it over with table.to_polars()."
            )
        super().__init__(self._backend._to_duckdb_relation(table))

    def _table(self, name: str) -> Any:
        return self._backend.table(name, database=("temp", "main"))
