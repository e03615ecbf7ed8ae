"""A file as a table. What is doubtful in a column matters only once a call uses that column."""

import os
import re
import struct
import unicodedata
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.files import delimited, excel, format_of
from mlstrat_sql.files.reading import Column, Reading, is_among, option
from mlstrat_sql.series import unnamed
from mlstrat_sql.tables.frames import PolarsSource
from mlstrat_sql.tables.source import Source

if TYPE_CHECKING:
    from mlstrat_sql.learning.model import Model

# The operations' arguments, by what they make of the columns that they name.
IDS = ("unit", "cluster")
GROUPS = ("arm", "block", "within", "by")
NUMBERS = ("metrics", "outcome", "score", "values", "ratios", "exposed", "received")
_ID_NAME = re.compile(r"(?i:(^|[\W_])id)$|[a-z]I[dD]$")

# What the libraries raise for a file that is not what its name says.
DAMAGE = (BadZipFile, KeyError, ParseError, ValueError, pl.exceptions.PolarsError, struct.error)


class FileSource(PolarsSource):
    def __init__(self, location: str | os.PathLike[str], reading: Reading | None = None) -> None:
        self.path = Path(location).expanduser()
        self._reading, self._has_found_one = reading or Reading(), False
        self._read = {column.values.name: column for column in _columns(self.path, self._reading)}
        super().__init__(pl.DataFrame([column.values for column in self._read.values()]))
        self.settle({"unit": [name for name in self.columns if _ID_NAME.search(name)]})

    def __fspath__(self) -> str:
        """A stored experiment remembers its files by name."""
        return str(self.path)

    def passed_on(self) -> pl.DataFrame:
        """The rows for a result that repeats them. A doubtful column stays as it is written."""
        for name, column in self._read.items():
            if column.doubt and column.can_wait:
                warnings.warn(f"{self.path}: {name} is kept as text. {column.doubt}", stacklevel=5)
            else:
                self._series(name)
        return self._table

    def column(self, name: str, advice: str = "") -> str:
        try:
            found = super().column(name, advice)
        except InputError as error:
            is_lost = not self._has_found_one and format_of(self.path) in (delimited, excel)
            hint = f" If the names are in another row, give it as in {option('header_row', 3)}."
            raise InputError(f"{self.path}: {error}{hint * is_lost}") from None
        self._has_found_one = True
        return found

    def settle(self, roles: Mapping[str, Any]) -> None:
        """Read each column as its role needs: 1.10 is a number as a metric, and text as a block."""
        for role, given in roles.items():
            if role in ("arguments", "design") and isinstance(given, Mapping):
                self.settle(given)
            for name in self.named(*names_in(given)) if role in (*IDS, *GROUPS, *NUMBERS) else ():
                self._read[name] = self._in_role(self._read[name], role, roles.get("control"))
        self._table = pl.DataFrame([column.values for column in self._read.values()])

    def match_ids(self, name: str, other: Source) -> None:
        """The id 12 is text beside A7, so it must be text too in a file that lacks such ids."""
        if not (self.named(name) and other.named(name)):
            return
        name, theirs = self.column(name), [other.column(name)]
        ids = unnamed(self._series(name))
        if not ids.dtype.is_integer() or other.schema(theirs).dtypes() != [pl.String]:
            return
        texts = unnamed(other.frame(theirs).to_series())
        numbers = texts.cast(ids.dtype, strict=False)
        padded = texts.filter(numbers.is_in(ids.implode()) & (numbers.cast(pl.String) != texts))
        if len(padded):
            raise InputError(
                f"{self.path}: {name} has {int(padded.sort()[0])} where the other table has "
                f"{padded.sort()[0]}, as when a spreadsheet drops leading zeros. Export the ids "
                f"again as text or, if these are two units, give {option('text', name)}."
            )
        self._read[name] = Column(ids.cast(pl.String).alias(name))
        self.settle({})

    def query(self, macro: str, columns: Sequence[str], /, **arguments: object) -> pl.DataFrame:
        self.settle(arguments)
        return super().query(macro, columns, **arguments)

    def assign(
        self, columns: Sequence[str], model: "Model | None", arguments: Mapping[str, Any]
    ) -> Any:
        self.settle(arguments)
        plan = super().assign(columns, model, arguments)
        self.passed_on()
        return plan

    def extend(
        self,
        macro: str,
        columns: Sequence[str],
        other: Source,
        other_columns: Sequence[str],
        /,
        **arguments: object,
    ) -> Any:
        self.settle({role: arguments.get(role) for role in (*IDS, "arguments")})
        if isinstance(other, FileSource):
            other.settle(arguments)
            self.match_ids(str(arguments["unit"]), other)
            other.match_ids(str(arguments["unit"]), self)
        if macro == "unit_table":
            self.frame(self.columns)  # fit will use them all, and would take text for categories.
        else:
            self.passed_on()
        return super().extend(macro, columns, other, other_columns, **arguments)

    def _series(self, name: str) -> pl.Series:
        if doubt := self._read[name].doubt:
            raise InputError(f"{self.path}: {doubt}")
        return super()._series(name)

    def _in_role(self, column: Column, role: str, control: object) -> Column:
        name, labels, codes = column.values.name, column.as_labels, column.codes
        values = unnamed(column.values)
        if role in NUMBERS and codes is not None:
            if unnamed(codes).is_in([0, 1]).all():
                return Column(codes)
            doubt = (
                f"{name} has value labels, such as {values.drop_nulls()[0]!r}. To compute "
                f"with the numbers behind them, give {option('codes', name)}."
            )
            return replace(column, doubt=doubt)
        if role == "arm" and codes is not None and str(control) not in values:
            return Column(codes) if str(control) in unnamed(codes).cast(pl.String) else column
        is_free_text = values.dtype == pl.String and not is_among(name, self._reading.text)
        if role == "arm" and is_free_text and (mistyped := _mistyped_arm(name, values)):
            composed = values.str.normalize("NFC")  # An accent may be stored in two ways.
            if _mistyped_arm(name, composed):
                return replace(column, doubt=mistyped)
            return Column(composed.alias(name))
        if column.doubt_as_id and labels is not None:
            return Column(labels, column.doubt_as_id) if role in IDS else column
        if role in NUMBERS or labels is None:
            return column
        is_named = role == "arm" and str(control) in unnamed(labels)
        merges = values.dtype.is_float() and unnamed(labels).n_unique() > values.n_unique()
        return Column(labels) if role in IDS or column.doubt or is_named or merges else column


def is_file(path: str | os.PathLike[str]) -> bool:
    """Unlike Path, os.path does not raise for text that no file could be called."""
    return os.path.isfile(os.path.expanduser(path))  # noqa: PTH111, PTH113


def _columns(path: Path, reading: Reading) -> list[Column]:
    if not is_file(path):
        raise InputError(
            f"There is no file {path}. For a table in a warehouse, give warehouse.table(name)."
        )
    file_format = format_of(path)
    try:
        columns: list[Column] = file_format.read(path, reading)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not a {path.suffix} file: {error}. Save it again."
        ) from error
    return columns


def _mistyped_arm(name: str, arms: pl.Series) -> str | None:
    """A unit whose arm is typed another way would drop out of that arm unnoticed."""
    seen: dict[str, str] = {}
    for arm in arms.drop_nulls().unique().sort():
        folded = unicodedata.normalize("NFKC", arm).casefold().rstrip(".")
        if (twin := seen.setdefault(folded, arm)) != arm:
            return (
                f"{name} has both {twin!r} and {arm!r}. Spell each arm one way, or keep them "
                f"apart with {option('text', name)}."
            )
    return None


def names_in(given: Any) -> list[str]:
    """The column names in an argument, however it nests them."""
    if isinstance(given, str):
        return [given]
    items = given.values() if isinstance(given, Mapping) else given
    return (
        [name for item in items for name in names_in(item)] if isinstance(items, Iterable) else []
    )
