"""JSON Lines, and a JSON array of objects."""

import json
import math
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.files.column_types import typed_columns
from mlstrat_sql.files.grid import Cells, trimmed
from mlstrat_sql.files.reading import Column, Reading


def read(path: Path, reading: Reading) -> list[Column]:
    """Through text, since exports quote their dates and long integers."""
    text = reading.decoded(path)
    if text.lstrip().startswith("["):
        records = dict(enumerate(_parsed(text, 1), 1))
    else:
        lines = enumerate(text.split("\n"), 1)
        records = {number: _parsed(line, number) for number, line in lines if line.strip()}
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"Row {number} is not a JSON object. Give one object for each row.")
    names = dict.fromkeys(name for record in records.values() for name in record)
    if not names:
        raise InputError("It is empty. Check the export that made it.")
    columns = [
        pl.Series(name.strip(), [spelled(r.get(name), reading) for r in records.values()])
        for name in names
    ]
    return typed_columns(Cells(list(map(trimmed, columns)), pl.Series(list(records))), reading)


def write(frame: pl.DataFrame, suffix: str) -> bytes:
    rows = [as_json(row) for row in frame.iter_rows(named=True)]
    text = f"[{','.join(rows)}]\n" if suffix == ".json" else "".join(f"{row}\n" for row in rows)
    return text.encode()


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


def _parsed(text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"Line {line + error.lineno - 1} is not JSON: {error.msg} at character {error.colno}. "
            "Give one object on each line, or one array of them."
        ) from None
