"""Tables in files."""

import os
import re
import tempfile
from pathlib import Path

import duckdb
import polars as pl

from mlstrat_sql.engines.in_process import scratch
from mlstrat_sql.errors import InputError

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
    reader = "FROM read_csv(?, header = true, sample_size = -1, {})"
    # The copies also keep DuckDB from reading a name such as "rows [1].csv" as a pattern.
    with tempfile.TemporaryDirectory() as folder, scratch() as connection:
        copy = Path(folder, "rows.csv")
        copy.write_text(_BLANK_LINE.sub(r"\1", path.read_text("utf-8-sig")), "utf-8", newline="")
        cells = connection.execute(reader.format("all_varchar = true"), [str(copy)]).pl()
        text = pl.DataFrame([column.str.strip_chars().replace("", None) for column in cells])
        text = text.filter(pl.any_horizontal(pl.all().is_not_null()))
        text.write_csv(copy)
        typed = connection.execute(reader.format("delim = ','"), [str(copy)]).pl()
    return pl.DataFrame(
        [
            spelled if _are_long_ids(values, spelled) else values
            for values, spelled in zip(typed, text, strict=True)
        ]
    )


def _are_long_ids(values: pl.Series, spelled: pl.Series) -> bool:
    return values.dtype == pl.Float64 and bool(spelled.str.contains(r"^-?\d+$").all())
