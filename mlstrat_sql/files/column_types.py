"""Gives each column of text its type, from all its rows, or says why that cannot be done."""

from collections import Counter
from dataclasses import replace

import polars as pl

from mlstrat_sql.files.dates import read_moments, read_times_of_day
from mlstrat_sql.files.grid import Cells, all_match
from mlstrat_sql.files.numbers import Numbers
from mlstrat_sql.files.reading import Column, Reading, is_among, option
from mlstrat_sql.series import unnamed

MISSING_TEXT = ["NA", "NULL", "#N/A", "\\N", "<NA>"]
MISSING = [*MISSING_TEXT, "N/A", "n/a", "na", "null", "None", "NaN", "nan", "NaT", "."]

# Leading zeros, a telephone number, or more digits than arithmetic has any use for.
_CODE = r"^(0[0-9]+|\+[0-9]{7,}|-?[0-9]{19,})$"
_ROUNDED_BY_SPREADSHEET = r"^[1-9]([.,][0-9]+)?E\+(1[1-9]|[2-9][0-9])$"
# The spellings of a whole number that pandas and R produce.
_PLAIN_WHOLE = r"^-?[0-9]+([.,]0+)?$|^[0-9]([.,][0-9]+)?[eE][+-][0-9]+$"


def typed_columns(cells: Cells, reading: Reading, separator: str = ",") -> list[Column]:
    """`separator` tells which decimal marks are likely."""
    candidates = [_Candidate(column, cells.rows, reading) for column in cells.columns]
    proven = {c.numbers.marks[0] for c in candidates if c.proves_a_mark()}
    if separator == ",":
        proven.discard(",")
    columns = [candidate.typed(proven, separator) for candidate in candidates]
    return _with_distinct_names(columns)


class _Candidate:
    def __init__(self, column: pl.Series, rows: pl.Series, reading: Reading) -> None:
        self._name, self._rows, self._reading = column.name, rows, reading
        self._spelled = _without(unnamed(column), list(reading.na))
        self._cells = _without(self._spelled, MISSING)
        self._is_kept = is_among(self._name, reading.text)
        self.numbers = Numbers(self._cells)

    def proves_a_mark(self) -> bool:
        return not self._is_kept and self.numbers.is_marked.any() and len(self.numbers.marks) == 1

    def typed(self, proven: set[str], separator: str) -> Column:
        column = self._typed(proven, separator)
        labels = None if column.as_labels is None else column.as_labels.alias(self._name)
        return replace(column, values=column.values.alias(self._name), as_labels=labels)

    def _typed(self, proven: set[str], separator: str) -> Column:
        cells = self._cells
        if self._is_kept:
            return Column(self._spelled)
        if not cells.count():
            return Column(cells, as_labels=self._spelled if len(cells) == 1 else None)
        integers = cells.cast(pl.Int64, strict=False)
        if integers.count() == cells.count() and integers.cast(pl.String).equals(cells):
            return Column(integers)
        if all_match(cells, "(?i)^(true|false)$"):
            return Column(cells.str.contains("^[Tt]"))
        # F alone is more likely female.
        if all_match(cells, "(?i)^(yes|no|t|f|wahr|falsch|vrai|faux)$") and not all_match(
            cells, "^[Ff]$"
        ):
            return Column(cells.str.contains("^[YyTtWwVv]"), as_labels=cells)
        if not self.numbers.is_marked.any() and cells.str.contains(_CODE).any():
            return Column(cells if all_match(cells, "^[-+0-9]+$") else self._text())
        if self.numbers.marks:
            return self._as_numbers(proven, separator)
        if (times := read_times_of_day(cells)) is not None:
            return Column(times)
        moments = read_moments(cells)
        if whole := {order: m for order, m in moments.items() if m.count() == cells.count()}:
            return self._as_moments(whole)
        readings = [("a number", fits) for fits in self.numbers.fits.values()]
        readings += [("a date", moment.is_not_null()) for moment in moments.values()]
        return self._as_text(*max(readings, key=lambda reading: reading[1].sum()))

    def _as_numbers(self, proven: set[str], separator: str) -> Column:
        cells, numbers, given = self._cells, self.numbers, self._reading.decimal
        keep = f"keep the column as text with {option('text', self._name)}"
        if given is None and cells.str.contains_any(["e", "E"]).any():
            is_digits = cells.str.contains("^[0-9]+$")
            is_rounded = cells.str.contains(_ROUNDED_BY_SPREADSHEET)
            if is_rounded.any() and (is_digits | is_rounded).all():
                return self._doubted(
                    f"{self._example(is_rounded)}, a long number that a spreadsheet has rounded. "
                    "If these are ids, export them again as text. If they are amounts, accept "
                    f"them with {option('decimal', '.')}."
                )
            is_code = cells.str.contains("^[0-9]+[eE][0-9]+$")
            if is_code.any() and (is_digits | is_code).all():
                doubt = (
                    f"{self._example(is_code)}, which could be a number or a code. Read numbers "
                    f"with {option('decimal', '.')}, or {keep}."
                )
                return replace(self._doubted(doubt), as_labels=self._spelled)
        if (mark := self._decimal_mark(proven, separator)) is None:
            doubt = (
                f"{self._example(numbers.is_marked)}, and nothing shows which mark is the decimal "
                f"one. Name it, as in {option('decimal', ',')}, or {keep}."
            )
            return Column(self._spelled, doubt, can_wait=numbers.has_comma)
        values = numbers.values(mark)
        if not (values.is_finite() & (values == values.round())).all():
            return Column(values, as_labels=cells)  # 1.1 and 1.10 are two blocks.
        return self._with_id_doubt(values, ~cells.str.contains(_PLAIN_WHOLE), "decimal", mark)

    def _decimal_mark(self, proven: set[str], separator: str) -> str | None:
        numbers, given = self.numbers, self._reading.decimal
        if numbers.marks == ["."] or not numbers.is_marked.any():
            return "."
        if numbers.marks == [","]:
            # Between commas, "1,2" is as likely a list as a number.
            return "," if given == "," or separator != "," else None
        if given or len(proven) == 1:
            return given or next(iter(proven))
        return None if proven or separator == ";" or numbers.has_comma else "."

    def _as_moments(self, readings: dict[str, pl.Series]) -> Column:
        order = self._reading.date_order
        if order not in readings:
            (order, first), *others = readings.items()
            for other, second in others:
                if (differs := first != second).any():
                    return self._doubted(
                        f"{self._example(differs)}, and nothing shows the order of day and month. "
                        f"Give {option('date_order', order)} or --date-order {other}."
                    )
        is_respelled = ~self._cells.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}")
        return self._with_id_doubt(readings[order], is_respelled, "date_order", order)

    def _as_text(self, kind: str, fits: pl.Series) -> Column:
        cells, text = self._cells, self._text()
        fitting = cells.filter(fits)
        if 2 * len(fitting) < cells.count() and (
            len(fitting) < 2 or 2 * fitting.n_unique() <= cells.drop_nulls().n_unique()
        ):
            return Column(text)
        is_stray = ~fits & cells.is_not_null()
        doubt = (
            f"{self._example(is_stray)}, but is {kind} in {len(fitting):,} of its "
            f"{cells.count():,} rows. Mend the value, read it as missing with "
            f"{option('na', cells.filter(is_stray)[0][:40])}, or keep the column as text with "
            f"{option('text', self._name)}."
        )
        return Column(self._spelled, doubt, as_labels=text)

    def _text(self) -> pl.Series:
        """NA is missing, except among ids or codes, where it may be Namibia or North America."""
        spelled = self._spelled
        if not spelled.is_in(MISSING_TEXT).any() or spelled.is_unique().all():
            return spelled
        others = _without(spelled, MISSING_TEXT)
        are_codes = others.str.contains("^[A-Z]{2,5}$").all() and others.str.len_bytes().min() == 2
        are_codes = are_codes and not others.is_in(["YES", "NO"]).all()
        return _without(spelled, MISSING_TEXT[1:]) if are_codes else others

    def _with_id_doubt(
        self, values: pl.Series, is_respelled: pl.Series, name: str, value: str
    ) -> Column:
        """An id's arm follows from its spelling, so 1 234 must not become 1234 unasked."""
        if getattr(self._reading, name) or not is_respelled.any():
            return Column(values)
        doubt = (
            f"{self._example(is_respelled)}, which could be an id as it stands or stand for "
            f"{values.filter(is_respelled)[0]}. Keep it with {option('text', self._name)}, or "
            f"convert it with {option(name, value)}."
        )
        return Column(values, as_labels=self._spelled, doubt_as_id=doubt)

    def _doubted(self, doubt: str) -> Column:
        return Column(self._spelled, doubt)

    def _example(self, where: pl.Series) -> str:
        place = where.arg_true()[0]
        return f"{self._name} is {self._cells[place][:40]!r} in row {self._rows[place]}"


def _without(cells: pl.Series, markers: list[str]) -> pl.Series:
    is_missing = cells.is_in(markers)
    return cells.set(is_missing.fill_null(False), None) if is_missing.any() else cells


def _with_distinct_names(columns: list[Column]) -> list[Column]:
    counts = Counter(column.values.name for column in columns)
    distinct: dict[str, Column] = {}
    for column in columns:
        name = own = column.values.name
        while name in distinct or (name != own and name in counts):
            name += "_1"
        doubt = f"It has {counts[own]} columns named {own}. Rename all but one."
        distinct[name] = column if counts[own] == 1 else Column(column.values.alias(name), doubt)
    return list(distinct.values())
