"""Parquet, whose columns have their types already."""

import io
from pathlib import Path

import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.files.conversions import as_asked
from mlstrat_sql.files.reading import Column, Reading


def read(path: Path, reading: Reading) -> list[Column]:
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        schema = list(pq.ParquetFile(file).schema)
    uuids = {column.path for column in schema if column.logical_type.type == "UUID"}
    if intervals := [column.path for column in schema if column.converted_type == "INTERVAL"]:
        raise InputError(
            f"{intervals[0]} is an INTERVAL, which polars cannot read. Export it as seconds."
        )
    columns = []
    for values in pl.read_parquet(path, glob=False):
        if values.name in uuids:  # polars sees bytes, and an id is hashed as its text.
            digits = values.to_physical().bin.encode("hex")
            values = digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
        columns.append(Column(as_asked(values, reading)))
    return columns


def write(frame: pl.DataFrame, suffix: str) -> bytes:
    frame.write_parquet(data := io.BytesIO())
    return data.getvalue()
