"""Finds the table in rows of text: below any title, and without empty rows."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from mlstrat_sql.errors import InputError
from mlstrat_sql.files.reading import Reading, is_among, option

HEAD_ROWS = 200
BATCH_ROWS = 10_000
MANY_CELLS, CELLS_PER_VALUE = 20_000_000, 100
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_TOTAL = r"(?i)^(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|average|mean):?$"


class Cells(NamedTuple):
    """Columns of text, and each row's number as a spreadsheet would show it."""

    columns: list[pl.Series]
    rows: pl.Series


def find_cells(lines: pl.Series, reading: Reading) -> Cells:
    """Each of the `lines` is a list of its fields."""
    head = lines.head(HEAD_ROWS + (reading.header_row or 0)).to_list()
    top = _header_row([[cell.strip() for cell in line] for line in head], reading)
    names = [cell.strip() for cell in head[top - 1]]
    body = lines[top:]
    grid = pl.DataFrame(
        {str(i): trimmed(body.list.get(i, null_on_oob=True)) for i in range(len(names))}
    )
    layout = pl.DataFrame(
        {
            "length": body.list.len(),
            "overflows": body.list.slice(len(names)).list.join("").str.strip_chars() != "",
            "filled": grid.select(pl.sum_horizontal(pl.all().is_not_null())).to_series(),
        }
    ).with_row_index("row", top + 1)
    # Files that were joined end to end repeat their header.
    is_header = pl.all_horizontal(
        pl.nth(i).eq_missing(name or None) for i, name in enumerate(names)
    )
    layout = layout.filter(
        (pl.col("filled") > 0) | pl.col("overflows"),
        ~grid.select(is_header).to_series() | (len(names) == 1),
    )
    last = layout["row"].reverse()
    skipped = [row if row > 0 else last[-row - 1] for row in reading.skip_rows if -row <= len(last)]
    layout = layout.filter(~pl.col("row").cast(pl.Int64).is_in(skipped))
    grid = grid[layout["row"] - (top + 1)]

    _check_footer(grid, layout, names, reading)
    _check_lengths(layout, names, top)
    columns = [
        column.alias(name or f"column{place}")
        for place, (name, column) in enumerate(zip(names, grid, strict=True))
        if name or not (column.is_null().all() or (place == 0 and _counts_rows(column)))
    ]
    return Cells(columns, layout["row"])


def require_filled(rows: int, columns: int, values: int, advice: str) -> None:
    """A small file can outline a table that no memory would hold."""
    if rows * columns > max(MANY_CELLS, CELLS_PER_VALUE * values):
        raise InputError(
            f"It spans {rows:,} rows of {columns:,} columns, nearly all empty. {advice}"
        )


def trimmed(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars()
    return cells.set(is_empty, None) if (is_empty := cells.eq_missing("")).any() else cells


def all_match(cells: pl.Series, pattern: str) -> bool:
    """The first rows usually answer."""
    return all(part.str.contains(pattern).all() for part in (cells.head(HEAD_ROWS), cells))


def as_lists(lines: Iterator[Sequence[str]]) -> pl.Series:
    """In batches, since Python's own strings take ten times the room."""
    kind = pa.large_list(pa.string_view())
    batches = [pa.array(batch, kind) for batch in iter(lambda: list(islice(lines, BATCH_ROWS)), [])]
    return pl.Series(pa.chunked_array(batches, kind))


def _header_row(head: list[list[str]], reading: Reading) -> int:
    """The first row that is as full as the table. The first column may lack a name."""
    rows = {n: line for n, line in enumerate(head, 1) if any(line) and n not in reading.skip_rows}
    if not rows:
        raise InputError("It is empty. Check the export that made it.")
    if reading.header_row is not None:
        if reading.header_row not in rows:
            raise InputError(f"Row {reading.header_row} is empty, so it cannot be the header.")
        return reading.header_row
    fullness = {n: sum(map(bool, line[1:])) for n, line in rows.items()}
    usual = sorted(fullness.values())[len(rows) * 3 // 4]
    full = [n for n in rows if fullness[n] >= usual]
    # Above a narrow table, a remark such as "As of:" and its date is as full as the header.
    top = next((n for n in full if not _is_remark(rows[n])), full[0])

    def numbers(row: int) -> list[bool]:
        return [bool(_NUMBER.fullmatch(cell)) for cell in rows[row] if cell]

    if any(numbers(top)) and fullness.get(top - 1) and not any(numbers(top - 1)):
        return top - 1  # A header that leaves a column unnamed.
    if all(numbers(top)):
        raise InputError(
            f"Row {top} holds numbers where the columns' names should be. Add a header, or point "
            f"to it with {option('header_row', top)}."
        )
    return top


def _is_remark(line: list[str]) -> bool:
    return [cell.endswith(":") for cell in line if cell] == [True, False]


def _check_footer(
    grid: pl.DataFrame, layout: pl.DataFrame, names: list[str], reading: Reading
) -> None:
    """A total or a footnote would otherwise be one more unit."""
    place = next((i for i, column in enumerate(grid) if column.count()), None)
    if place is None or grid.height < 2 or is_among(names[place], reading.text):
        return
    first = grid.to_series(place)
    for back in range(min(5, grid.height - 1), 0, -1):
        cell, above = first[-back], first[:-back]
        if cell is None or (above == cell).any():
            continue
        is_alone = grid.width > 1 and (layout["filled"][-back:] == 1).all()
        if re.match(_TOTAL, cell) or (is_alone and _stands_out(cell, above)):
            raise InputError(
                f"Row {layout['row'][-back]} starts with {cell[:40]!r}, like a total or a note "
                f"below the table. Leave it out with {option('skip_rows', -back)}, which counts "
                f"back from the last row, or keep it with {option('text', names[place])}."
            )


def _stands_out(cell: str, above: pl.Series) -> bool:
    if all_match(above, "^[0-9]+$"):
        return not _NUMBER.fullmatch(cell)
    return " " in cell and not above.str.contains(" ").any()


def _check_lengths(layout: pl.DataFrame, names: list[str], top: int) -> None:
    """A row that was cut short, or split at a comma, would put its values in the wrong columns."""
    named = max(place for place, name in enumerate(names, 1) if name)
    usual = max([named, *layout["length"].mode()[:1]])
    misfits = layout.filter(pl.col("overflows") | ~pl.col("length").is_in([len(names), usual]))
    if misfits.height:
        row, length = misfits["row"][0], misfits["length"][0]
        raise InputError(
            f"Row {row} has {length} fields, but the header in row {top} has {named}. Mend the row "
            f"(a value that holds the separator needs quotes), or leave it out with "
            f"{option('skip_rows', row)}. If the layout was misjudged, give --separator or "
            "--header-row (separator, header_row)."
        )


def _counts_rows(column: pl.Series) -> bool:
    """Whether it is the row numbers that pandas and R write first, under no name."""
    offsets = column.cast(pl.Int64, strict=False) - pl.int_range(len(column), eager=True)
    return offsets.unique().to_list() in ([0], [1])
