"""CSV and TSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.files.column_types import typed_columns
from mlstrat_sql.files.conversions import flattened
from mlstrat_sql.files.grid import HEAD_ROWS, as_lists, find_cells
from mlstrat_sql.files.reading import Column, Reading
from mlstrat_sql.series import unnamed

SEPARATORS = "\t;,|"
# What a spreadsheet would run. Ids such as +4712345678, -Nx3 and @ann call nothing, and other
# programs must find them unchanged.
_FORMULA = r"'*\s*(?:=|[-+@](?s:.*)[(|!])"


def read(path: Path, reading: Reading) -> list[Column]:
    text = reading.decoded(path)
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    separator = reading.separator or _separator(text)
    cells = find_cells(_lines(text, separator), reading)
    if "'" in text:
        cells = cells._replace(
            columns=[_replaced(c, f"^'({_FORMULA})", "$1") for c in cells.columns]
        )
    return typed_columns(cells, reading, separator)


def write(frame: pl.DataFrame, suffix: str) -> bytes:
    guarded = [_replaced(column, f"^({_FORMULA})", "'$1") for column in flattened(frame)]
    return pl.DataFrame(guarded).write_csv(separator="," if suffix == ".csv" else "\t").encode()


def _separator(text: str) -> str:
    """The one that splits the most rows into the same number of fields."""
    head = text[:1_000_000].split("\n")

    def evenness(separator: str) -> tuple[int, int]:
        rows = csv.reader(head, delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in islice(rows, HEAD_ROWS) if row)
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
        return (count, width) if width > 1 else (0, separator == ",")

    return max(SEPARATORS, key=evenness)


def _lines(text: str, separator: str) -> pl.Series:
    if '"' in text or separator == " ":
        return as_lists(_parsed(text, separator))
    return pl.Series(text.split("\n")).str.split(separator)


def _parsed(text: str, separator: str) -> Iterator[list[str]]:
    if '" ' in text and separator != " ":
        mark = re.escape(separator)
        text = re.sub(rf'(?m)(?:^|(?<={mark})) *("(?:[^"]|"")*+") *(?={mark}|$)', r"\1", text)
    # Were it not strict, a quote that is never closed would swallow the rows after it.
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    done = 0
    try:
        for row in reader:
            yield row
            done += 1
    except csv.Error as error:
        raise InputError(
            f"A quote in row {done + 1} is not closed where its value ends ({error}). Close it, "
            "and double any quotes inside the value."
        ) from None


def _replaced(column: pl.Series, pattern: str, replacement: str) -> pl.Series:
    """In the column's name and in its text."""
    name = pl.Series([column.name]).str.replace(pattern, replacement)[0]
    is_text = column.dtype == pl.String
    return (unnamed(column).str.replace(pattern, replacement) if is_text else column).alias(name)
