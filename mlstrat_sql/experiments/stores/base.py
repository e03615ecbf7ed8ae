"""The stored format. Every later release must read it: see docs/stored-experiments.md."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any, ClassVar, NamedTuple

import polars as pl

from mlstrat_sql.designs.arm_models import Scorer
from mlstrat_sql.engines import Engine
from mlstrat_sql.errors import InputError
from mlstrat_sql.experiments.design import Design
from mlstrat_sql.learning.model import Model

FORMAT_VERSION = 2

# The columns of mlstrat.experiments, before `model`.
DESCRIPTION: dict[str, Any] = {
    "name": pl.String,
    "format_version": pl.Int32,
    "created_at": pl.Datetime("us", "UTC"),
    "assignments": pl.String,
    "design": pl.String,
}

OPEN_TRANSACTION = (
    "The connection has an open transaction, and a rollback would take back arms that units may "
    "already have been given. Commit or roll back first."
)


class Record(NamedTuple):
    """An experiment, and the name of its table of assignments."""

    name: str
    table: str
    design: Design


class Store(ABC):
    """The schema mlstrat. As written here, it relies on the engine's transactions."""

    text_type: ClassVar[str]
    missing_table_errors: ClassVar[tuple[type[Exception], ...]]
    cast_errors: ClassVar[tuple[type[Exception], ...]]

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @abstractmethod
    def writing(self) -> AbstractContextManager[Any]:
        """Surrounds a write, and the reads that it depends on."""

    @abstractmethod
    def column_types(self, relation: str) -> dict[str, str]:
        """The engine's name for the type of each column, in their order."""

    @abstractmethod
    def has_catalog(self) -> bool:
        """Whether mlstrat.experiments exists."""

    def qualified(self, table: str) -> str:
        return f"{self._schema()}.{self.engine.quote(table)}"

    def ibis_table(self, table: str) -> Any:
        return self.engine.table(table, "mlstrat")

    def named_model(self, name: str) -> Model:
        raise InputError("Only DuckDB has named models. Give a Model as score.")

    def rows(self) -> pl.DataFrame:
        """The catalog without its models."""
        if not self.has_catalog():
            return pl.DataFrame(schema=DESCRIPTION)
        columns = ", ".join(DESCRIPTION)
        rows = self.engine.query(f"select {columns} from {self.qualified('experiments')}")
        return rows.with_columns(pl.col("created_at").dt.convert_time_zone("UTC"))

    def find(self, name: str) -> Record | None:
        """Names are compared here, where no collation can make two of them equal."""
        rows = self.rows().filter(pl.col("name") == name)
        if rows.is_empty():
            return None
        if rows.height > 1:
            raise InputError(
                f"mlstrat.experiments has {rows.height} rows named {name}. Delete all but one."
            )
        if (version := rows["format_version"].item()) > FORMAT_VERSION:
            raise InputError(
                f"The experiment {name} is in format {version}, and this release reads up to "
                f"format {FORMAT_VERSION}. Upgrade mlstrat-sql."
            )
        return Record(name, rows["assignments"].item(), Design.from_json(rows["design"].item()))

    def model_bytes(self, record: Record) -> Any:
        """As it is stored, for the loader to judge."""
        return self.engine.query(f"select model {self._from_row_of(record)}").item()

    def assignments(self, table: str) -> str:
        """A relation of the assignments so far. A wave that is added later does not show in it."""
        _, waves = self.size(table)
        return f"(select * from {self.qualified(table)} where wave <= {waves})"

    def size(self, table: str) -> tuple[int, int]:
        """The number of units and of waves."""
        counts = "count(*) as units, coalesce(max(wave), 0) as waves"
        units, waves = self.engine.query(f"select {counts} from {self.qualified(table)}").row(0)
        return units, waves

    def create(self, record: Record, model: Scorer | None, wave: str) -> None:
        """Store a new experiment with its first wave. Its row comes last, and makes it visible."""
        values = (record.name, record.design.format_version, datetime.now(UTC), record.table)
        row = pl.DataFrame(
            [(*values, record.design.to_json(), model and model.to_bytes())],
            DESCRIPTION | {"model": pl.Binary},
            orient="row",
        )
        with self.engine.dropping(self.engine.upload(row)) as uploaded:
            if not self.has_catalog():
                self._create_catalog(uploaded)
            self._create_assignments(record.table, wave)
            self.append(record.table, wave)
            self._add_row(record, uploaded)

    def append(self, table: str, wave: str) -> int:
        """Store a wave, and count its units."""
        counts = f"select count(*) as units, max(wave) as wave from {wave}"
        units, number = self.engine.query(counts).row(0)
        if units:
            self._add_wave(table, wave, number)
        return int(units)

    def drop(self, record: Record) -> None:
        self._remove_row(record)
        self.engine.query(f"drop table if exists {self.qualified(record.table)}")

    def _schema(self) -> str:
        return "mlstrat"

    def _from_row_of(self, record: Record) -> str:
        table = self.engine.literal(record.table)
        return f"from {self.qualified('experiments')} where assignments = {table}"

    def _wave_columns(self, wave: str) -> str:
        """All but `wave`, which is stored last because Spark puts it there."""
        names = [name for name in self.column_types(wave) if name != "wave"]
        return ", ".join(map(self.engine.quote, names))

    def _create_schema(self) -> None:
        self.engine.query(f"create schema if not exists {self._schema()}")

    def _create_catalog(self, row: str) -> None:
        self._create_schema()
        catalog = self.qualified("experiments")
        self.engine.query(f"create table {catalog} as select * from {row} limit 0")

    def _create_assignments(self, table: str, wave: str) -> None:
        rows = f"select {self._wave_columns(wave)}, wave from {wave} limit 0"
        self.engine.query(f"create table {self.qualified(table)} as {rows}")

    def _add_wave(self, table: str, wave: str, number: int) -> None:
        columns = f"{self._wave_columns(wave)}, wave"
        self.engine.query(
            f"insert into {self.qualified(table)} ({columns}) select {columns} from {wave}"
        )

    def _add_row(self, record: Record, row: str) -> None:
        columns = ", ".join([*DESCRIPTION, "model"])
        self.engine.query(
            f"insert into {self.qualified('experiments')} ({columns}) select {columns} from {row}"
        )

    def _remove_row(self, record: Record) -> None:
        self.engine.query(f"delete {self._from_row_of(record)}")
