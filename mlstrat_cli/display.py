"""Results as text for a terminal. What is too wide goes on in a further panel below."""

import math
import re
import shutil
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mlstrat_sql.designs.arm_models import ArmModels, Scorer
from mlstrat_sql.reporting.numbers import counted

GAP = 2
WIDEST_CELL = 30  # Longer text wraps, in whatever room is left.
SUMMARY_ROWS, SUMMARY_DIGITS = 500, 4
IMPORTANCES = 8
_RULED = box.Box("    \n    \n -  \n    \n    \n    \n    \n    \n", ascii=True)
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def summary(frame: pl.DataFrame) -> str:
    """Every panel starts with the text columns that name a row. Notes follow, each once."""
    notes = frame.get_column("notes", default=pl.Series([""]))
    filled = [c for c in frame.drop("notes", strict=False) if c.count() or frame.is_empty()]
    keys = next((i for i, column in enumerate(filled) if column.dtype != pl.String), 0)
    distinct = [note for note in notes.unique(maintain_order=True) if note]
    if distinct and notes.n_unique() > 1:
        numbers = [str(distinct.index(note) + 1) if note else "" for note in notes]
        filled.append(pl.Series("note", numbers))
        distinct = [f"{number}. {note}" for number, note in enumerate(distinct, 1)]
    table = _panels(pl.DataFrame(filled), keys, SUMMARY_ROWS, SUMMARY_DIGITS, null="")
    return "\n\n".join([table, *map(paragraph, distinct)])


def rows(frame: pl.DataFrame, most: int, digits: int = SUMMARY_DIGITS) -> str:
    # One text, such as a query, must not be wrapped.
    if frame.shape == (1, 1) and frame.dtypes == [pl.String]:
        return _spelled(frame.to_series(), digits, "NULL").cells[0]
    return _panels(frame, 1, most, digits, null="NULL")


def model_summary(model: Scorer) -> str:
    if isinstance(model, ArmModels):
        parts = {"Untreated": model.untreated, "Treated": model.treated}
        return "\n\n".join(f"{name}: {model_summary(part)}" for name, part in parts.items())
    fit = "" if model.r2 is None else f", with an R² of {model.r2:.3f} out of sample"
    head = f"Learner {model.learner} on {counted(len(model.covariates), 'covariate')}{fit}."
    return f"{head}\n\n{summary(model.importances.head(IMPORTANCES))}"


def paragraph(text: str) -> str:
    return textwrap.fill(_printable(text), _width())


def _panels(frame: pl.DataFrame, keys: int, most: int, digits: int, null: str) -> str:
    """Each panel repeats the first `keys` columns."""
    columns = [_spelled(column[:most], digits, null) for column in frame]
    while keys and _room(columns[:keys]) > _width() * 2 // 3:
        keys -= 1
    groups: list[list[_Spelled]] = []
    for column in columns[keys:]:  # An interval stays beside its estimate.
        if not (groups and column.name.endswith(("ci_lower", "_upper"))):
            groups.append([])
        groups[-1].append(column)
    panels = [columns[:keys]]
    for group in groups:
        if panels[-1][keys:] and _room(panels[-1] + group) > _width():
            panels.append(columns[:keys])
        panels[-1] += group
    texts = list(map(_drawn, panels))
    if frame.height > most:
        texts.append(f"The first {most:,} of {frame.height:,} rows. --format csv prints them all.")
    return "\n\n".join(texts)


class _Spelled(NamedTuple):
    name: str
    cells: list[str]
    is_number: bool

    @property
    def width(self) -> int:
        return max(map(cell_len, [self.name, *self.cells]))


def _spelled(column: pl.Series, digits: int, null: str) -> _Spelled:
    values = column.to_list()
    spell: Callable[[Any], str] = str
    if column.dtype.is_float():
        spell = _number_format(values, digits).format
    elif column.dtype == pl.Binary:
        values = [None if value is None else counted(len(value), "byte") for value in values]
    elif column.dtype == pl.Datetime and digits == SUMMARY_DIGITS:
        values = column.dt.truncate("1s").to_list()
    cells = [null if value is None else _printable(spell(value)) for value in values]
    return _Spelled(_printable(column.name), cells, column.dtype.is_numeric())


def _number_format(values: list[float | None], digits: int) -> str:
    """The same decimals down a column, unless that would hide its small numbers."""
    sizes = [math.floor(math.log10(abs(x))) for x in values if x and math.isfinite(x)]
    if not sizes or digits > SUMMARY_DIGITS or min(sizes) < -5 or max(sizes) > 15:
        return f"{{:.{digits}g}}"
    return f"{{:.{max(digits - 1 - max(sizes), 1 - min(sizes), 0)}f}}"


def _room(columns: list[_Spelled]) -> int:
    return sum(min(column.width, WIDEST_CELL) + GAP for column in columns) - GAP


def _drawn(columns: list[_Spelled]) -> str:
    table = Table(box=_RULED, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in columns:
        table.add_column(
            Text(column.name),
            justify="right" if column.is_number else "left",
            overflow="fold",
            no_wrap=column.width <= WIDEST_CELL and _room(columns) <= _width(),
        )
    for row in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*map(Text, row))
    console = Console(width=_width(), color_system=None)
    with console.capture() as capture:
        console.print(table)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def _printable(text: str) -> str:
    """Data must not be able to steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def _width() -> int:
    return max(shutil.get_terminal_size().columns, 40)
