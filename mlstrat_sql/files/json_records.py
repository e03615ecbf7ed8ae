"""JSON Lines, and a JSON array of objects."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.files.column_types import typed_columns
from mlstrat_sql.files.conversions import as_json, spelled
from mlstrat_sql.files.grid import BATCH_ROWS, Cells, require_filled, trimmed
from mlstrat_sql.files.reading import Column, Reading


def read(path: Path, reading: Reading) -> list[Column]:
    """Through text, since exports quote their dates and long integers."""
    records, parts, values = _records(reading.decoded(path)), [], 0
    rows: list[int] = []
    names: dict[str, Any] = {}
    # In batches, since Python's own objects take ten times the room.
    while batch := dict(islice(records, BATCH_ROWS)):
        own = dict.fromkeys(name for record in batch.values() for name in record)
        names |= own
        rows += batch
        values += sum(map(len, batch.values()))
        require_filled(len(rows), len(names), values, "Give every object the same keys.")
        texts = {name: [spelled(r.get(name), reading) for r in batch.values()] for name in own}
        parts.append((len(batch), {name: trimmed(pl.Series(texts[name])) for name in own}))
    if not names:
        raise InputError("It is empty. Check the export that made it.")
    nulls = pl.Series(dtype=pl.String).extend_constant(None, BATCH_ROWS)
    columns = [
        pl.concat([part.get(name, nulls[:size]) for size, part in parts]).alias(name.strip())
        for name in names
    ]
    return typed_columns(Cells(columns, pl.Series(rows)), reading)


def write(frame: pl.DataFrame, suffix: str) -> bytes:
    rows = [as_json(row) for row in frame.iter_rows(named=True)]
    text = f"[{','.join(rows)}]\n" if suffix == ".json" else "".join(f"{row}\n" for row in rows)
    return text.encode()


def _records(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object, with the number of its line or its place in the array."""
    numbered: Iterator[tuple[int, Any]]
    if text.lstrip().startswith("["):
        numbered = enumerate(_parsed(text, 1), 1)
    else:
        lines = enumerate(text.split("\n"), 1)
        numbered = ((number, _parsed(line, number)) for number, line in lines if line.strip())
    for number, record in numbered:
        if not isinstance(record, dict):
            raise InputError(f"Row {number} is not a JSON object. Give one object for each row.")
        yield number, record


def _parsed(text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"Line {line + error.lineno - 1} is not JSON: {error.msg} at character {error.colno}. "
            "Give one object on each line, or one array of them."
        ) from None
    except RecursionError:
        raise InputError(f"Line {line} nests its values too deeply. Flatten them.") from None
