"""Parquet, whose columns have their types already."""

import io
from pathlib import Path

import polars as pl

from mlstrat_sql.files.reading import Column, Reading, is_among


def read(path: Path, reading: Reading) -> list[Column]:
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        uuids = {c.path for c in pq.ParquetFile(file).schema if c.logical_type.type == "UUID"}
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


def as_asked(values: pl.Series, reading: Reading) -> pl.Series:
    """A typed column, as text if it is named in `text`. The id 7.0 is then 7, as when hashed."""
    if not is_among(values.name, reading.text):
        return values
    text = values.cast(pl.String)
    return text.str.replace(r"\.0+$", "") if values.dtype.is_numeric() else text
