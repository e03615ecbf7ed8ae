"""Runs SQL in DuckDB: on the user's connection, or in process for frames."""

import logging
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import duckdb
import polars as pl

from mlstrat_sql.errors import MARK, InputError
from mlstrat_sql.sql.render import render

LOG = logging.getLogger("mlstrat_sql")

# DuckDB scans each Arrow batch on one thread.
_BATCH_ROWS = 65_536
_REFUSAL = re.compile(f"{MARK}(.*?)(?:\n\nAt:|\n\nLINE \\d|\\Z)", re.DOTALL)


@contextmanager
def refusals() -> Iterator[None]:
    """Raise what a macro or function refused as an InputError, with the message alone."""
    try:
        yield
    except duckdb.Error as error:
        if refusal := _REFUSAL.search(str(error)):
            raise InputError(refusal[1].strip()) from None
        raise


def unique_name(purpose: str) -> str:
    return f"mlstrat_{purpose}_{uuid.uuid4().hex}"


def quote(name: str) -> str:
    return render("quote", name)


def literal(text: str) -> str:
    return render("literal", text)


@cache
def _scratch_database(_process: int) -> duckdb.DuckDBPyConnection:
    """One for each process, since a forked child inherits none of DuckDB's threads."""
    spill = Path(tempfile.gettempdir(), unique_name("spill"))
    return duckdb.connect(
        config={"autoinstall_known_extensions": False, "temp_directory": str(spill)}
    )


def scratch() -> duckdb.DuckDBPyConnection:
    """A connection for one call, whose temporary objects no other thread sees."""
    connection = _scratch_database(os.getpid()).cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection


def query_frames(sql: str, **frames: pl.DataFrame) -> pl.DataFrame:
    """Run a query in process, on frames that it knows by their keywords."""
    LOG.debug("%s", sql)
    with scratch() as connection, refusals():
        for name, frame in frames.items():
            table = frame.to_arrow()
            connection.register(
                name, table.from_batches(table.to_batches(_BATCH_ROWS), table.schema)
            )
        return connection.execute(sql).pl()


def to_polars(relation: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """polars has no type for an interval, so it arrives as a duration, with months of 30 days."""
    intervals = [
        name
        for name, kind in zip(relation.columns, relation.types, strict=True)
        if str(kind) == "INTERVAL"
    ]
    if not intervals:
        return relation.pl()
    replaced = ", ".join(f"epoch_us({name}) AS {name}" for name in map(quote, intervals))
    frame = relation.project(f"* REPLACE ({replaced})").pl()
    return frame.with_columns(frame[name].cast(pl.Duration("us")) for name in intervals)


def open_database(path: str, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    try:
        return duckdb.connect(os.path.expanduser(path), read_only=read_only)  # noqa: PTH111
    except duckdb.Error as error:
        if "Could not set lock" in str(error):
            raise InputError(
                f"{path} is open in another process, and DuckDB lets no one else in while a "
                "writer holds a file. Close it there, or work on a copy."
            ) from error
        raise InputError(f"{path} cannot be opened as a DuckDB database. {error}") from error
