"""The DuckDB inside this process, which runs the macros on frames."""

import os
from functools import cache

import duckdb
import polars as pl

from mlstrat_sql.engines.arrow import BATCH_ROWS, as_frame, in_batches
from mlstrat_sql.engines.base import log, refusals
from mlstrat_sql.engines.duckdb_file import limited, spill_folder
from mlstrat_sql.interrupts import interruptible


@cache
def _database(_process: int) -> duckdb.DuckDBPyConnection:
    """One for each process, since a forked child inherits none of DuckDB's threads."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "temp_directory": spill_folder(),
            # DuckDB takes an Arrow table for a single row, and would build its joins on the units.
            # The macros put the smaller side on the right.
            "disabled_optimizers": "join_order,build_side_probe_side",
        }
    )
    return limited(database)


def scratch() -> duckdb.DuckDBPyConnection:
    """A connection for one call, whose temporary objects no other thread sees."""
    connection = _database(os.getpid()).cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection


def query_frames(sql: str, **frames: pl.DataFrame) -> pl.DataFrame:
    """Run a query on frames that it knows by their keywords."""
    log(sql)
    with scratch() as connection, interruptible(connection.interrupt), refusals():
        for name, frame in frames.items():
            connection.register(name, in_batches(frame))
        # sql() binds the query twice, but execute() fills its rows on one thread.
        is_small = all(frame.height <= BATCH_ROWS for frame in frames.values())
        rows = connection.execute(sql) if is_small else connection.sql(sql)
        return as_frame(rows.to_arrow_table())
