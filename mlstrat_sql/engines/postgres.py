"""A PostgreSQL connection. Rows come in batches from a server-side cursor, and go by COPY."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import polars as pl
import psycopg

from mlstrat_sql.engines.base import Engine, Shared, log, refusals, unique_name
from mlstrat_sql.errors import InputError
from mlstrat_sql.interrupts import interruptible
from mlstrat_sql.series import unnamed

if TYPE_CHECKING:
    from mlstrat_sql.learning.model import Model

CELLS_PER_BATCH = 1_000_000
NAME_BYTES = 63
ANALYZED_AT_EACH_END = 30  # Columns.

# The types that both sides have. Others come as psycopg reads them, and cannot be sent.
TYPES: dict[str, Any] = {
    "bool": pl.Boolean,
    "int2": pl.Int16,
    "int4": pl.Int32,
    "int8": pl.Int64,
    "float4": pl.Float32,
    "float8": pl.Float64,
    "text": pl.String,
    "date": pl.Date,
    "time": pl.Time,
    "timestamp": pl.Datetime("us"),
    "timestamptz": pl.Datetime("us", "UTC"),
    "interval": pl.Duration("us"),
    "bytea": pl.Binary,
}

MATERIALIZED = " as materialized ("  # Tells a macro's SQL from the user's own.


class Postgres(Engine):
    dialect = "postgres"

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self.connection: psycopg.Connection[Any] = backend.con
        self.shared = Shared.by(self.connection)

    @property
    def backend(self) -> Any:
        return self._backend

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Inside another one, a savepoint. On Ctrl-C, psycopg cancels the server's query."""
        try:
            with self.shared.lock, interruptible(), refusals(), self.connection.transaction():
                yield
        except (psycopg.errors.TooManyColumns, psycopg.errors.ProgramLimitExceeded) as error:
            raise InputError(
                f"This is too large for PostgreSQL: {error.diag.message_primary}. Give fewer "
                "metrics or covariates in one call, or select fewer columns of the table."
            ) from None

    def in_transaction(self) -> bool:
        with self.shared.lock:
            return self.connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE

    def query(self, sql: str) -> pl.DataFrame:
        log(sql)
        with self.transaction(), self.connection.cursor() as cursor:
            if MATERIALIZED in sql:
                cursor.execute(self.render("postgres_settings"))
            cursor.execute(sql)
            while cursor.nextset():
                pass
            return _frame(cursor, cursor.fetchall()) if cursor.description else pl.DataFrame()

    def snapshot(self, sql: str) -> str:
        with self._new_table() as name:
            try:
                with self.transaction():
                    self.query(f"CREATE TEMP TABLE {name} AS {sql}")
                    self._analyze(name)
            except psycopg.errors.DuplicateColumn:
                self.query(f"SELECT count(*) FROM ({sql}) AS t")  # Its guard says it better.
                raise
            return name

    def upload(self, frame: pl.DataFrame) -> str:
        _require_storable(frame)
        columns = [f"{self.quote(column.name)} {_type_for(column)}" for column in frame]
        return self._copied(", ".join(columns), [frame])

    def drop(self, name: str) -> None:
        # A failed transaction takes no statement, and its rollback drops the table.
        with suppress(psycopg.errors.InFailedSqlTransaction):
            self.query(f"DROP TABLE IF EXISTS {name}")

    @contextmanager
    def scored(self, relation: str, model: "Model", covariates: Sequence[str]) -> Iterator[str]:
        row = unique_name("row")
        own = self.query(f"SELECT * FROM {relation} AS t LIMIT 0").columns
        numbered = f"SELECT *, row_number() OVER () AS {row} FROM {relation} AS t"
        with self.dropping(self.snapshot(numbered)) as cohort:
            scores = self._scores(cohort, row, model, covariates)
            with self.dropping(self._copied(f"{row} int8, score float8", scores)) as name:
                columns = ", ".join(map(self.quote, [*own, "score"]))
                yield f"(SELECT {columns} FROM {cohort} JOIN {name} USING ({row}))"

    def _scores(
        self, table: str, row: str, model: "Model", covariates: Sequence[str]
    ) -> Iterator[pl.DataFrame]:
        """Read inside a transaction, whose end closes the cursor if this stops early."""
        cursor, columns = unique_name("cursor"), [row, *covariates]
        names = ", ".join(map(self.quote, columns))
        self.query(f"DECLARE {cursor} NO SCROLL CURSOR FOR SELECT {names} FROM {table}")
        while len(rows := self.query(f"FETCH {CELLS_PER_BATCH // len(columns)} FROM {cursor}")):
            yield pl.DataFrame({row: rows[row], "score": model.score_columns(list(rows)[1:])})
        self.query(f"CLOSE {cursor}")

    def _copied(self, columns: str, batches: Iterable[pl.DataFrame]) -> str:
        """A new temporary table. One COPY for each batch, so that a cursor can be read between."""
        with self._new_table() as name, self.transaction(), self.connection.cursor() as cursor:
            self.query(f"CREATE TEMP TABLE {name} ({columns})")
            for batch in batches:
                with cursor.copy(f"COPY {name} FROM STDIN (FORMAT csv)") as copy:
                    for part in batch.iter_slices(CELLS_PER_BATCH // batch.width):
                        copy.write(_as_csv(part))
            self._analyze(name)
            return name

    def _analyze(self, table: str) -> None:
        """Its time grows with the square of the width. Ids come first, and added columns last."""
        names = self.query(f"SELECT * FROM {table} LIMIT 0").columns
        ends = dict.fromkeys(names[:ANALYZED_AT_EACH_END] + names[-ANALYZED_AT_EACH_END:])
        self.query(f"ANALYZE {table} ({', '.join(map(self.quote, ends))})")

    def _unread(self, tables: set[str]) -> set[str]:
        read = self.query(
            "SELECT relname FROM pg_class JOIN pg_depend ON refobjid = pg_class.oid "
            "WHERE relnamespace = pg_my_temp_schema() AND deptype = 'n'"
        )
        return tables.difference(read["relname"])


def _frame(cursor: psycopg.Cursor[Any], rows: list[Any]) -> pl.DataFrame:
    columns = []
    for position, column in enumerate(cursor.description or []):
        values = [row[position] for row in rows]
        known = cursor.adapters.types.get(column.type_code)
        kind = "text" if known is None else known.name if known.oid == column.type_code else "array"
        dtype = TYPES.get(kind)
        if kind in ("varchar", "bpchar", "name"):
            dtype = pl.String
        elif kind == "uuid":
            values, dtype = [value and str(value) for value in values], pl.String
        elif kind == "numeric":
            dtype = _numeric_type(column, [value for value in values if value is not None])
            if dtype == pl.Float64:
                values = [None if value is None else float(value) for value in values]
        columns.append(pl.Series(column.name, values, dtype))
    return pl.DataFrame(columns)


def _numeric_type(column: psycopg.Column, values: list[Decimal]) -> Any:
    """A numeric may hold NaN, or more digits than a decimal can. Whole numbers stay exact."""
    if not all(value.is_finite() for value in values):
        return pl.Float64
    if column.precision and column.precision <= 38:
        return pl.Decimal(column.precision, column.scale or 0)
    is_whole = all(value == int(value) and value.adjusted() < 38 for value in values)
    return pl.Decimal(38, 0) if is_whole else pl.Float64


def _require_storable(frame: pl.DataFrame) -> None:
    seen: dict[bytes, str] = {}
    for column in frame:
        name = column.name
        if (twin := seen.setdefault(name.encode()[:NAME_BYTES], name)) != name:
            raise InputError(
                f"PostgreSQL keeps {NAME_BYTES} bytes of a name, so it cannot tell the columns "
                f"{twin} and {name} apart. Rename one."
            )
        if column.dtype == pl.String and unnamed(column).str.contains("\0", literal=True).any():
            raise InputError(f"{name} holds a NUL character, which PostgreSQL cannot. Remove it.")


def _type_for(column: pl.Series) -> str:
    dtype = column.dtype
    if isinstance(dtype, pl.Decimal):
        return f"numeric({dtype.precision}, {dtype.scale})"
    if isinstance(dtype, pl.Datetime):
        return "timestamptz" if dtype.time_zone else "timestamp"
    if dtype in (pl.UInt64, pl.Int128):
        return "numeric(38, 0)"
    for name, known in TYPES.items():
        if dtype.base_type() == known.base_type():
            return name
    if dtype.is_integer():
        return "int8"
    if dtype in (pl.Categorical, pl.Enum, pl.Null):
        return "text"
    raise InputError(f"{column.name} is {dtype}, which cannot be sent to PostgreSQL. Drop it.")


def _as_csv(frame: pl.DataFrame) -> str:
    def spelled(column: pl.Series) -> pl.Series:
        if column.dtype == pl.Binary:
            return ("\\x" + column.bin.encode("hex")).alias(column.name)
        if column.dtype == pl.Duration:
            return column.dt.total_microseconds().cast(pl.String) + " microseconds"
        return column

    numbered = (spelled(column.alias(str(place))) for place, column in enumerate(frame))
    return pl.DataFrame(list(numbered)).write_csv(include_header=False)
