"""The DuckDB inside this process, which runs the macros on frames."""

import os
import tempfile
from functools import cache
from pathlib import Path

import duckdb
import polars as pl

from mlstrat_sql.engines.base import LOG, refusals, unique_name
from mlstrat_sql.engines.duckdb import in_batches


@cache
def _database(_process: int) -> duckdb.DuckDBPyConnection:
    """One for each process, since a forked child inherits none of DuckDB's threads."""
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "temp_directory": str(Path(tempfile.gettempdir(), unique_name("spill"))),
            # DuckDB takes an Arrow table for a single row, and would build its joins on the units.
            # The macros put the smaller side on the right.
            "disabled_optimizers": "join_order,build_side_probe_side",
        }
    )


def scratch() -> duckdb.DuckDBPyConnection:
    """A connection for one call, whose temporary objects no other thread sees."""
    connection = _database(os.getpid()).cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection


def query_frames(sql: str, **frames: pl.DataFrame) -> pl.DataFrame:
    """Run a query on frames that it knows by their keywords."""
    LOG.debug("%s", sql)
    with scratch() as connection, refusals():
        for name, frame in frames.items():
            connection.register(name, in_batches(frame))
        # Unlike execute, sql() does not stream its rows, and so fills them on all threads.
        return pl.DataFrame(connection.sql(sql).to_arrow_table())
