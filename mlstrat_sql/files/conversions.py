"""Turns typed values into what a format can hold, or into the text that was asked for."""

import json
import math
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import polars as pl

from mlstrat_sql.files.reading import Reading, is_among
from mlstrat_sql.series import unnamed


def as_asked(values: pl.Series, reading: Reading) -> pl.Series:
    """A typed column, as text if it is named in `text`. The id 7.0 is then 7, as when hashed."""
    if not is_among(values.name, reading.text):
        return values
    return _without_zero_decimals(values) if values.dtype.is_numeric() else values.cast(pl.String)


def portable(column: pl.Series, exact_below: int) -> pl.Series:
    """For a format with doubles for numbers, and no time zones."""
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return column.cast(pl.Datetime(dtype.time_unit))  # In UTC.
    is_exact = dtype.is_integer() or dtype.is_decimal()
    if is_exact and (unnamed(column).cast(pl.Float64).abs() >= exact_below).any():
        return _without_zero_decimals(column)
    return column


def spelled(value: Any, reading: Reading) -> str:
    """A typed value as a CSV file would hold it."""
    if isinstance(value, float):
        return repr(value).replace(".", reading.decimal or ".")
    if isinstance(value, bool | list | dict):
        return as_json(value)
    return "" if value is None else str(value)


def as_json(value: Any) -> str:
    """JSON has no infinity, and null would turn a one-sided interval into a missing one."""
    return json.dumps(_plain(value), ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """For formats whose cells hold only numbers, booleans, dates and text."""

    def flat(column: pl.Series) -> pl.Series:
        dtype = column.dtype
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration, pl.Object):
            spell = as_json if dtype.is_nested() else _plain
            texts = [None if value is None else str(spell(value)) for value in column.to_list()]
            return pl.Series(column.name, texts, pl.String)
        return column.cast(pl.String) if dtype in (pl.Categorical, pl.Enum, pl.Null) else column

    return pl.DataFrame(list(map(flat, frame)))


def _without_zero_decimals(numbers: pl.Series) -> pl.Series:
    return unnamed(numbers).cast(pl.String).str.replace(r"\.0+$", "").alias(numbers.name)


def _plain(value: Any) -> Any:
    match value:
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case None | str() | int() | float():
            return value
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list():
            return list(map(_plain, value))
        case datetime(tzinfo=None):
            return str(value)
        case date() | time():
            return value.isoformat()
        case bytes():
            return value.hex()
        case Decimal():
            return f"{value:f}"
    return str(value)
