"""Experiments in a PostgreSQL database."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from mlstrat_sql.engines.postgres import Postgres
from mlstrat_sql.errors import InputError
from mlstrat_sql.experiments.stores.base import OPEN_TRANSACTION, Store

LOCK = int.from_bytes(b"mlstrat")  # Every release must take the same one.


class PostgresStore(Store):
    engine: Postgres
    text_type = "text"
    missing_table_errors = (psycopg.errors.UndefinedTable,)
    cast_errors = (psycopg.DataError,)

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self.engine.shared.lock:
            if self.engine.in_transaction():
                raise InputError(OPEN_TRANSACTION)
            with self.engine.transaction():
                # At a stricter level, a writer that had waited would not see what it waited for.
                self.engine.connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
                self.engine.query(f"SELECT 1 AS locked FROM pg_advisory_xact_lock({LOCK})")
                yield

    def column_types(self, relation: str) -> dict[str, str]:
        with self.engine.transaction(), self.engine.connection.cursor() as cursor:
            cursor.execute(f"SELECT * FROM {relation} AS t LIMIT 0")
            result = cursor.pgresult
            assert result is not None
            names = [column.name for column in cursor.description or []]
            types = [[read(i) for i in range(len(names))] for read in (result.ftype, result.fmod)]
            cursor.execute(
                "SELECT CASE typtype WHEN 'e' THEN 'enum' ELSE format_type(oid, modifier) END "
                "FROM unnest(%s::oid[], %s::int[]) WITH ORDINALITY AS c(oid, modifier, place) "
                "JOIN pg_type USING (oid) ORDER BY place",
                types,
            )
            return {name: native for name, (native,) in zip(names, cursor, strict=True)}

    def has_catalog(self) -> bool:
        place = "schemaname = 'mlstrat' AND tablename = 'experiments'"
        return self.engine.query(f"SELECT 1 AS found FROM pg_tables WHERE {place}").height > 0

    def _create_schema(self) -> None:
        # Even with IF NOT EXISTS, the statement takes a privilege that few analysts have.
        found = self.engine.query("SELECT 1 AS found FROM pg_namespace WHERE nspname = 'mlstrat'")
        if found.is_empty():
            super()._create_schema()
