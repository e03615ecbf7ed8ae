"""Where experiments are kept, and how each engine makes a write whole."""

from mlstrat_sql.engines import Engine
from mlstrat_sql.engines.duckdb import DuckDB
from mlstrat_sql.experiments.stores.base import Record, Store
from mlstrat_sql.experiments.stores.duckdb import DuckDBStore

__all__ = ["Record", "Store", "store_for"]


def store_for(engine: Engine) -> Store:
    """The drivers of PostgreSQL and Spark are optional."""
    if isinstance(engine, DuckDB):
        return DuckDBStore(engine)
    if engine.dialect == "postgres":
        from mlstrat_sql.experiments.stores.postgres import PostgresStore

        return PostgresStore(engine)
    from mlstrat_sql.experiments.stores.spark import SparkStore

    return SparkStore(engine)
