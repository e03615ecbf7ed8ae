"""Between polars and the Arrow data of an engine, where their types differ."""

from typing import Any

import numpy as np
import polars as pl

from mlstrat_sql.errors import InputError

BATCH_ROWS = 65_536
_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])


def in_batches(frame: pl.DataFrame) -> Any:
    """The frame as an Arrow table of many chunks, since DuckDB scans each on one thread."""
    seen: dict[str, str] = {}
    for name, dtype in frame.schema.items():
        if (twin := seen.setdefault(name.lower(), name)) != name:
            raise InputError(f"SQL cannot tell the columns {twin} and {name} apart. Rename one.")
        if "\0" in name:
            raise InputError(f"The name of the column {name!r} holds a NUL character. Rename it.")
        if dtype == pl.Object:
            raise InputError(f"{name} holds Python objects. Convert it to text or numbers.")
    wide = (column for column in frame if column.dtype in (pl.Int128, pl.UInt128))
    table = frame.with_columns(map(_narrowed, wide)).to_arrow()
    return table.from_batches(table.to_batches(BATCH_ROWS), table.schema)


def _narrowed(integers: pl.Series) -> pl.Series:
    """Arrow has no 128-bit integers. Those beyond 38 digits can only be ids, and go as text."""
    decimals = integers.cast(pl.Decimal(38, 0), strict=False)
    return decimals if decimals.null_count() == integers.null_count() else integers.cast(pl.String)


def as_frame(table: Any) -> pl.DataFrame:
    columns = list(map(without_intervals, table.columns))
    return pl.DataFrame(table.from_arrays(columns, table.column_names))


def without_intervals(array: Any) -> Any:
    """Intervals, which polars cannot read, as durations. DuckDB too compares a month as 30 days."""
    import pyarrow as pa

    if not pa.types.is_interval(array.type):
        return array
    if isinstance(array, pa.ChunkedArray):
        return pa.chunked_array(map(without_intervals, array.chunks), pa.duration("us"))
    parts = np.frombuffer(array.buffers()[1], _INTERVAL)[array.offset :][: len(array)]
    days = parts["months"].astype(np.int64) * 30 + parts["days"]
    microseconds = days * 86_400_000_000 + parts["nanoseconds"] // 1000
    missing = array.is_null().to_numpy(zero_copy_only=False)
    return pa.array(microseconds, pa.duration("us"), mask=missing)
