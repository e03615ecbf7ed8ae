"""How a file is to be read, and what came of reading one column."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from mlstrat_sql.errors import InputError


@dataclass(frozen=True)
class Reading:
    """The options of `read_table`. A format ignores those that do not apply to it."""

    sheet: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    header_row: int | None = None
    skip_rows: Sequence[int] = ()
    decimal: str | None = None
    date_order: str | None = None
    na: Sequence[str] = ()
    text: Sequence[str] = ()
    codes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal is '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise InputError(f"date_order is 'dmy', 'mdy' or 'ymd', not {self.date_order!r}.")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"separator is one character, such as ';', not {self.separator!r}.")
        if self.header_row is not None and not (
            isinstance(self.header_row, int) and self.header_row > 0
        ):
            raise InputError(f"header_row counts from 1, and cannot be {self.header_row!r}.")
        if not all(isinstance(row, int) and row for row in self.skip_rows):
            raise InputError("skip_rows counts from 1, or back from -1 for the last row.")

    def decoded(self, path: Path) -> str:
        try:
            return path.read_text(self.encoding).removeprefix("\ufeff")
        except LookupError:
            raise InputError(f"There is no encoding {self.encoding}. Try cp1252.") from None
        except UnicodeError:
            raise InputError(
                f"It is not {self.encoding.upper()} text. Save it as UTF-8, or name its encoding: "
                f"{option('encoding', 'cp1252')} for Excel's plain CSV in western Europe and the "
                "Americas, utf-16 for its Unicode text."
            ) from None


@dataclass(frozen=True)
class Column:
    """A doubt is a refusal that waits until the column is used. Until then `values` is text."""

    values: pl.Series
    doubt: str | None = None
    as_labels: pl.Series | None = None  # Where it names units or groups, if that settles it.
    doubt_as_id: str | None = None
    can_wait: bool = True  # Whether the doubt survives being written to another file as text.
    codes: pl.Series | None = None  # The numbers behind Stata's value labels.


def option(name: str, value: str | int) -> str:
    """An option as the command and Python spell it."""
    flag = f"--{name.replace('_', '-')} {shlex.quote(str(value))}"
    return f"{flag} (read_table's {name}={value!r})"


def is_among(name: str, names: Sequence[str]) -> bool:
    return name.lower() in map(str.lower, names)
