"""What is particular to an engine in Python: running SQL and moving data."""

from typing import Any

from mlstrat_sql.engines.base import Engine
from mlstrat_sql.engines.duckdb import DuckDB
from mlstrat_sql.errors import InputError

__all__ = ["Engine", "engine_of"]


def engine_of(backend: Any) -> Engine:
    """The engine for an Ibis backend. The drivers of the other two are optional."""
    name = getattr(backend, "name", type(backend).__name__)
    if name == "duckdb":
        return DuckDB(backend.con, backend)
    if name == "postgres":
        from mlstrat_sql.engines.postgres import Postgres

        return Postgres(backend)
    if name == "pyspark":
        from mlstrat_sql.engines.spark import Spark

        return Spark(backend)
    raise unsupported(name)


def unsupported(name: str) -> InputError:
    return InputError(
        f"Cannot connect to {name}. The engines are DuckDB, PostgreSQL and Spark: give a DuckDB "
        "path or connection, or an Ibis URL or backend for one of the three."
    )
