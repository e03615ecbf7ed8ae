"""Numbers as people write them."""

from functools import cached_property

import polars as pl

from mlstrat_sql.files.grid import all_match

_SPELLINGS = {"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"}
_CURRENCY = "[$€£¥₹]"
_WHOLE = {
    ".": r"[1-9][0-9]{0,2}(?:[,' ][0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}|[0-9]+",
    ",": r"[1-9][0-9]{0,2}(?:[.' ][0-9]{3})+|[0-9]+",
}
_NUMBER = {
    mark: rf"(?i)^[+-]?(?:(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?"
    "|inf|infinity)$"
    for mark, whole in _WHOLE.items()
}


class Numbers:
    """One column of text, read with a decimal point and with a decimal comma."""

    def __init__(self, cells: pl.Series) -> None:
        has_sign = cells.str.ends_with("%")
        self._is_percent = 2 * has_sign.sum() > has_sign.count()
        if cells.str.contains_any([*_SPELLINGS, *_CURRENCY[1:-1], "(", "%"]).any():
            cells = cells.str.replace_many(_SPELLINGS).str.replace(r"^\((.*)\)$", "-$1")
            if cells.str.extract(f"({_CURRENCY})").drop_nulls().n_unique() == 1:
                cells = cells.str.replace(f"^([+-]?){_CURRENCY} ?| ?{_CURRENCY}$", "$1")
            if self._is_percent:
                # A 5 among percentages could be 5% or 500%, so it is no number.
                cells = cells.str.strip_chars_end("% ").set((~has_sign).fill_null(False), "?")
        self._cells = cells

    @cached_property
    def fits(self) -> dict[str, pl.Series]:
        """For each decimal mark, the cells that are numbers."""
        return {mark: self._cells.str.contains(pattern) for mark, pattern in _NUMBER.items()}

    @cached_property
    def marks(self) -> list[str]:
        """The decimal marks with which every cell is a number."""
        return [mark for mark, pattern in _NUMBER.items() if all_match(self._cells, pattern)]

    @cached_property
    def is_marked(self) -> pl.Series:
        return self._cells.str.contains("[.,]")

    @property
    def has_comma(self) -> bool:
        return bool(self._cells.str.contains(",", literal=True).any())

    def values(self, mark: str) -> pl.Series:
        plain = self._cells.str.replace_many({".": "", ",": "", "'": "", " ": "", mark: "."})
        if self._is_percent:
            return plain.cast(pl.Float64) / 100
        integers = plain.cast(pl.Int64, strict=False)
        return integers if integers.count() == plain.count() else plain.cast(pl.Float64)
