"""Tables in files."""

import os
import re
import tempfile
from pathlib import Path

import duckdb
import polars as pl

from mlstrat_sql.engines.in_process import scratch
from mlstrat_sql.errors import InputError

# A guessed quote or comment character would swallow rows, as from 't Hart to Jones'.
_READER = (
    "FROM read_csv(?, header = true, sample_size = -1, "
    "quote = '\"', escape = '\"', comment = '', {})"
)
# Quoted cells are matched too, so that the blank lines inside them stay.
_BLANK_LINE = re.compile(r'("[^"]*")|^[ \t]+$', re.MULTILINE)


def read_file(location: str | os.PathLike[str]) -> pl.DataFrame:
    path = Path(location).expanduser()
    if not path.is_file():
        raise InputError(
            f"There is no file {path}. For a table in a warehouse, give warehouse.table(name)."
        )
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            return pl.read_parquet(path, glob=False)
        if suffix in (".csv", ".tsv"):
            return _read_text(path)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except (duckdb.Error, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    raise InputError(f"{path} is not a .csv, .tsv or .parquet file. Save it as one of those.")


def _read_text(path: Path) -> pl.DataFrame:
    """Types come from every row, and a column of digits stays text unless integers can hold it."""
    # The copies also keep DuckDB from reading a name such as "rows [1].csv" as a pattern.
    with tempfile.TemporaryDirectory() as folder, scratch() as connection:
        copy = Path(folder, "rows.csv")
        copy.write_text(_BLANK_LINE.sub(r"\1", path.read_text("utf-8-sig")), "utf-8", newline="")
        cells = connection.execute(_READER.format("all_varchar = true"), [str(copy)]).pl()
        text = pl.DataFrame([column.str.strip_chars().replace("", None) for column in cells])
        text = text.filter(pl.any_horizontal(pl.all().is_not_null()))
        text.write_csv(copy)
        typed = connection.execute(_READER.format("delim = ','"), [str(copy)]).pl()
    return pl.DataFrame(
        [
            spelled if _are_ids(values, spelled) else values
            for values, spelled in zip(typed, text, strict=True)
        ]
    )


def _are_ids(values: pl.Series, spelled: pl.Series) -> bool:
    """Digits too many for an integer, or codes such as 0x64 that were taken for one."""
    all_digits = spelled.str.contains(r"^[+-]?\d+$").all()
    return bool(values.dtype == pl.Float64 if all_digits else values.dtype.is_integer())
