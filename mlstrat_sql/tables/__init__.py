"""Every kind of table that an operation accepts, behind one interface."""

import os
import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

import duckdb
import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.tables.files import FileSource
from mlstrat_sql.tables.frames import ArrowSource, LazySource, PandasSource, PolarsSource
from mlstrat_sql.tables.source import Source
from mlstrat_sql.tables.warehouse import WarehouseSource

__all__ = ["Source", "TableLike", "WarehouseSource", "open_table", "with_roles"]

# A polars frame (eager or lazy), pandas frame, Arrow table, Ibis table, DuckDB relation or path.
TableLike: TypeAlias = Any


def open_table(table: TableLike) -> Source:
    if isinstance(table, Source):
        return table
    if isinstance(table, pl.DataFrame):
        return PolarsSource(table)
    if isinstance(table, pl.LazyFrame):
        return LazySource(table)
    if isinstance(table, duckdb.DuckDBPyRelation):
        return WarehouseSource.of_duckdb(table)
    if isinstance(table, str | os.PathLike):
        return FileSource(table)
    if _is_instance(table, "pandas", "DataFrame"):
        return PandasSource(table)
    if _is_instance(table, "pyarrow", "Table"):
        return ArrowSource(table)
    if _is_instance(table, "ibis", "Table"):
        return WarehouseSource.of_ibis(table)
    raise InputError(
        f"A {type(table).__name__} is not a table. Give a polars or pandas frame, an Arrow table, "
        "an Ibis table, a DuckDB relation or the path of a file."
    )


def with_roles(source: Source, roles: Mapping[str, Any], joined_to: Source | None = None) -> Source:
    """Tell a file what an operation's arguments make of its columns. Other tables have types."""
    if isinstance(source, FileSource):
        source.settle(roles)
        if joined_to is not None:
            source.match_ids(roles["unit"], joined_to)
    return source


def _is_instance(value: object, module: str, name: str) -> bool:
    """Without importing the library: its objects cannot exist before someone else has."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
