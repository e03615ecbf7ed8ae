"""Tables that live in a warehouse, where the work on them runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, Self

import duckdb
import polars as pl

from mlstrat_sql.engines import Engine, engine_of
from mlstrat_sql.engines.duckdb_relation import DuckDBRelation
from mlstrat_sql.tables.source import Source

if TYPE_CHECKING:
    from mlstrat_sql.learning.model import Model


class WarehouseSource(Source):
    """The rows of `relation`, SQL that can follow FROM on `engine`."""

    _table: object = None  # An earlier result is dropped once nobody holds it.

    def __init__(self, engine: Engine, relation: str, columns: Sequence[str]) -> None:
        super().__init__(columns)
        self.engine, self.relation = engine, relation

    @classmethod
    def of_ibis(cls, table: Any) -> Self:
        import ibis

        engine = engine_of(ibis.get_backend(table))
        return cls._holding(table, engine, engine.relation(table))

    @classmethod
    def of_duckdb(cls, rows: duckdb.DuckDBPyRelation) -> Self:
        engine = DuckDBRelation(rows)
        return cls._holding(rows, engine, engine.view)

    @classmethod
    def _holding(cls, table: Any, engine: Engine, relation: str) -> Self:
        engine.tidy(named_in=relation)
        source = cls(engine, relation, table.columns)
        source._table = table
        return source

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        return self.engine.query(self._select(columns))

    def schema(self, columns: Sequence[str]) -> pl.Schema:
        return self.engine.query(f"{self._select(columns)} limit 0").schema

    @contextmanager
    def staged(self, columns: Sequence[str]) -> Iterator[tuple[Engine, str]]:
        with self.engine.dropping(self.engine.snapshot(self._select(columns))) as table:
            yield self.engine, table

    def _select(self, columns: Sequence[str]) -> str:
        names = ", ".join(map(self.engine.quote, dict.fromkeys(columns)))
        return f"select {names} from {self.relation} as t"

    def query(self, macro: str, columns: Sequence[str], /, **arguments: object) -> pl.DataFrame:
        return self.engine.query(self.engine.render(macro, self.relation, **arguments))

    def assign(
        self, columns: Sequence[str], model: "Model | None", arguments: Mapping[str, object]
    ) -> Any:
        with self.scored(model) as cohort:
            return self.engine.result(self.engine.render("assign", cohort, **arguments))

    def extend(
        self,
        macro: str,
        columns: Sequence[str],
        other: Source,
        other_columns: Sequence[str],
        /,
        **arguments: object,
    ) -> Any:
        with other.placed_on(self.engine, other_columns) as second:
            return self.engine.result(self.engine.render(macro, self.relation, second, **arguments))

    @contextmanager
    def scored(self, model: "Model | None") -> Iterator[str]:
        """This relation, with the model's `score` if there is a model."""
        if model is None:
            yield self.relation
            return
        covariates = [self.column(name) for name in model.covariates]
        with self.engine.scored(self.relation, model, covariates) as relation:
            yield relation

    @contextmanager
    def placed_on(self, engine: Engine, columns: Sequence[str]) -> Iterator[str]:
        if self.is_visible_from(engine):
            with self._viewed():
                yield self.relation
        else:
            with super().placed_on(engine, columns) as copy:
                yield copy

    def is_visible_from(self, engine: Engine) -> bool:
        own = self.engine
        if isinstance(own, DuckDBRelation):
            find = f"FROM duckdb_views() WHERE view_name = '{own.view}'"
            with own.viewed():
                return engine.dialect == "duckdb" and engine.query(find).height > 0
        return engine.shared is own.shared

    def _viewed(self) -> AbstractContextManager[None]:
        return self.engine.viewed() if isinstance(self.engine, DuckDBRelation) else nullcontext()
