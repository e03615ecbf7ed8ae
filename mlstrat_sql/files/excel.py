"""Excel workbooks."""

import io
import math
import re
import warnings
from datetime import datetime, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from mlstrat_sql.errors import InputError, nearest
from mlstrat_sql.files.column_types import typed_columns
from mlstrat_sql.files.conversions import flattened, portable, spelled
from mlstrat_sql.files.grid import as_lists, find_cells, require_filled
from mlstrat_sql.files.reading import Column, Reading, option
from mlstrat_sql.series import unnamed
from mlstrat_sql.threads import OWN_WARNING_FILTERS

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_575, 16_384, 32_767
EXACT_BELOW = 10**15  # Excel keeps 15 digits.
SHOWN_BELOW = 10**11  # From here it shows an exponent, and saves that in a CSV file.


def read(path: Path, reading: Reading) -> list[Column]:
    import openpyxl

    with path.open("rb") as file, OWN_WARNING_FILTERS:
        warnings.filterwarnings("ignore", module="openpyxl")  # Of styles that it does not keep.
        sheet = _sheet(openpyxl.load_workbook(file, read_only=True, data_only=True), reading)
        rows = [[_as_text(cell, reading) for cell in row] for row in sheet.iter_rows()]
    for row in rows:
        while row and not row[-1]:
            row.pop()
    while rows and not rows[-1]:
        rows.pop()
    width = max(map(len, rows), default=0)
    advice = "Delete the stray cells far below or to the right of the table."
    require_filled(len(rows), width, sum(len(row) - row.count("") for row in rows), advice)
    cells = find_cells(as_lists(row + [""] * (width - len(row)) for row in rows), reading)
    return typed_columns(cells, reading)


def write(frame: pl.DataFrame, suffix: str) -> bytes:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    if frame.height > MAX_ROWS or frame.width > MAX_COLUMNS:
        raise InputError(
            f"A sheet holds {MAX_ROWS:,} rows of {MAX_COLUMNS:,} columns, and this table has "
            f"{frame.height:,} of {frame.width:,}. Write Parquet or CSV."
        )
    frame = pl.DataFrame([portable(column, EXACT_BELOW) for column in flattened(frame)])
    for texts in (pl.Series("The header", frame.columns), *frame):
        if texts.dtype == pl.String and (
            unnamed(texts).str.contains(r"[\x00-\x08\x0b\x0c\x0e-\x1f]").any()
            or (unnamed(texts).str.len_chars() > MAX_CHARACTERS).any()
        ):
            raise InputError(
                f"{texts.name} has text that a cell cannot hold: control characters, or more than "
                f"{MAX_CHARACTERS:,} characters. Write Parquet or CSV."
            )
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.freeze_panes = "A2"
    for place, name in enumerate(frame.columns, 1):  # A narrow column shows dates as ####.
        sheet.column_dimensions[get_column_letter(place)].width = max(len(name) + 2, 19)

    def cell(value: Any) -> Any:
        is_long = type(value) is int and abs(value) >= SHOWN_BELOW
        if not (is_long or isinstance(value, str | float | Decimal)):
            return value
        # Left to itself, openpyxl makes a formula of =1+1 and drops a double's last digit.
        result = WriteOnlyCell(sheet, str(value))
        result.data_type = "s" if isinstance(value, str) or not math.isfinite(value) else "n"
        if is_long:
            result.number_format = "0"
        return result

    for row in (frame.columns, *frame.iter_rows()):
        sheet.append(list(map(cell, row)))
    workbook.save(data := io.BytesIO())
    return data.getvalue()


def _sheet(workbook: Any, reading: Reading) -> Any:
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # Some programs record too few rows.
    if reading.sheet is not None:
        if reading.sheet not in sheets:
            advice = nearest(str(reading.sheet), list(sheets))
            raise InputError(f"It has no sheet {reading.sheet}. {advice}")
        return sheets[reading.sheet]
    used = [
        name
        for name, sheet in sheets.items()
        if sheet.sheet_state == "visible" and any(map(any, sheet.values))
    ]
    used = [name for name in used if _is_table(sheets[name])] or used
    if len(used) > 1:
        raise InputError(
            f"It has the sheets {', '.join(used)}. Choose one, as with {option('sheet', used[0])}."
        )
    return sheets[(used or list(sheets))[0]]


def _is_table(sheet: Any) -> bool:
    """Unlike a sheet of notes, it has two rows with two values each."""
    wide = (row for row in sheet.values if sum(value is not None for value in row) > 1)
    return len(list(islice(wide, 2))) == 2


def _as_text(cell: Any, reading: Reading) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if type(value) in (int, float) and value == int(value):
        if abs(value) >= EXACT_BELOW:
            return f"{value:.16E}"
        # The format 000 shows the id 7 as 007, and saves it so in a CSV file.
        is_padded = re.fullmatch("0+", cell.number_format)
        return str(int(value)).zfill(len(cell.number_format) if is_padded else 0)
    return spelled(value, reading)
