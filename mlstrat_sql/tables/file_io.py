"""Reading and writing tables as files, with the options that a bare path cannot carry."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.files import format_of
from mlstrat_sql.files.reading import Reading
from mlstrat_sql.tables import TableLike, open_table
from mlstrat_sql.tables.files import FileSource
from mlstrat_sql.writing import writable_path, write_whole


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    header_row: int | None = None,
    skip_rows: int | Sequence[int] = (),
    decimal: str | None = None,
    date_order: str | None = None,
    na: str | Sequence[str] = (),
    text: str | Sequence[str] = (),
    codes: str | Sequence[str] = (),
) -> pl.DataFrame:
    """A CSV, TSV, Parquet, JSON Lines, Excel or Stata file. A refusal names the option it needs.

    Rows count from 1, as in a spreadsheet, and -1 in `skip_rows` is the last. `decimal` is "." or
    ",", and `date_order` is "dmy", "mdy" or "ymd". `na` adds spellings of a missing value. The
    columns in `text` stay as they are written, and those in `codes` give the numbers behind
    Stata's value labels.
    """
    lists = {"skip_rows": skip_rows, "na": na, "text": text, "codes": codes}
    reading = Reading(
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        header_row=header_row,
        decimal=decimal,
        date_order=date_order,
        **{
            name: _listed(value, int if name == "skip_rows" else str)
            for name, value in lists.items()
        },
    )
    source = FileSource(path, reading)
    for name in (*reading.text, *reading.codes):
        source.column(name)
    return source.frame(source.columns)


def write_table(table: TableLike, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Save a table, whole or not at all, in the format that the path's suffix names.

    A file that is already there may be the only record of who got which arm. So it is replaced
    only with `overwrite=True`.
    """
    file_format = format_of(Path(path))
    require_free(path, overwrite)
    source = open_table(table)
    for name in source.columns:
        source.column(name)  # Refuses two columns of one name.
    data = file_format.write(source.frame(source.columns), Path(path).suffix.lower())
    require_free(path, overwrite)
    write_whole(path, data)


def require_free(path: str | os.PathLike[str], overwrite: bool) -> None:
    if writable_path(path).exists() and not overwrite:
        raise InputError(
            f"{path} already exists. Choose another name, or replace it with --overwrite "
            "(write_table's overwrite=True)."
        )


def _listed(value: Any, kind: type) -> Any:
    items = [value] if isinstance(value, str | int | float) else list(value or ())
    return list(map(str, items)) if kind is str else items
