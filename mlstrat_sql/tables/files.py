"""Tables in files."""

import os
import re
from pathlib import Path

import duckdb
import polars as pl

from mlstrat_sql.engines.in_process import scratch
from mlstrat_sql.errors import InputError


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
    except (duckdb.Error, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    raise InputError(f"{path} is not a .csv, .tsv or .parquet file. Save it as one of those.")


def _read_text(path: Path) -> pl.DataFrame:
    """Types come from every row, and a column of digits stays text unless integers can hold it."""
    pattern = re.sub(r"[\[*?]", r"[\g<0>]", str(path))  # DuckDB expands wildcards.
    reader = "FROM read_csv(?, header = true, sample_size = -1, all_varchar = ?)"
    with scratch() as connection:
        typed = connection.execute(reader, [pattern, False]).pl()
        text = connection.execute(reader, [pattern, True]).pl()
    return pl.DataFrame(
        [
            spelled if _are_long_ids(values, spelled) else values
            for values, spelled in zip(typed, text, strict=True)
        ]
    )


def _are_long_ids(values: pl.Series, spelled: pl.Series) -> bool:
    return values.dtype == pl.Float64 and bool(spelled.str.contains(r"^\s*-?\d+\s*$").all())
