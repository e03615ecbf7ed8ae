"""Stata's .dta files."""

import io
import warnings
from pathlib import Path
from typing import Any

import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.files.conversions import as_asked, flattened, portable
from mlstrat_sql.files.reading import Column, Reading, is_among, option
from mlstrat_sql.threads import OWN_WARNING_FILTERS

EXACT_BELOW: dict[Any, int] = {pl.Float32: 2**24, pl.Float64: 2**53}


def read(path: Path, reading: Reading) -> list[Column]:
    import pandas as pd

    stored = pl.from_pandas(pd.read_stata(path, convert_categoricals=False))
    wanted = [name for name in stored.columns if not is_among(name, reading.codes)]
    try:
        labelled = pd.read_stata(path, columns=wanted) if wanted else {}
    except ValueError as error:
        raise InputError(
            f"{' '.join(str(error).split()).split('. ')[0]}. Give each value its own label, or "
            f"read that column's numbers with {option('codes', 'COLUMN')}."
        ) from None
    columns = []
    for values in map(_as_in_other_formats, stored):
        is_labelled = values.name in labelled and labelled[values.name].dtype == "category"
        if is_labelled:
            columns.append(_labelled(values, labelled[values.name], reading))
        else:
            columns.append(Column(as_asked(values, reading)))
    return columns


def write(frame: pl.DataFrame, suffix: str) -> bytes:
    from pandas.errors import InvalidColumnName

    table = pl.DataFrame(list(map(_storable, flattened(frame)))).to_pandas()
    days = {name: "td" for name, dtype in frame.schema.items() if dtype == pl.Date}
    try:
        with OWN_WARNING_FILTERS:
            warnings.simplefilter("error", InvalidColumnName)
            # The names first: given dates to convert, pandas 2 crashes on a name that it changes.
            table.head(1).to_stata(io.BytesIO(), write_index=False, version=118)
            table.to_stata(data := io.BytesIO(), write_index=False, version=118, convert_dates=days)
    except InvalidColumnName as error:
        names = [line.split("->")[0].strip() for line in str(error).split("\n") if "->" in line]
        raise InputError(
            f"Stata cannot name a variable {', '.join(names)}. Rename it, or write another format."
        ) from None
    except ValueError as error:
        raise InputError(f"{error} Write another format.") from None
    return data.getvalue()


def _as_in_other_formats(values: pl.Series) -> pl.Series:
    """Stata has no NULL for text, and keeps whole numbers in floats and dates in timestamps."""
    dtype = values.dtype
    if dtype == pl.String:
        return values.replace("", None)
    if dtype == pl.Datetime:
        is_days = (values == values.dt.truncate("1d")).all()
        return values.cast(pl.Date if is_days else pl.Datetime("us"))
    limit = EXACT_BELOW.get(type(dtype))
    is_whole = limit is None or ((values == values.round()) & (values.abs() < limit)).all()
    return values.cast(pl.Int64) if is_whole else values


def _labelled(codes: pl.Series, categories: Any, reading: Reading) -> Column:
    name = codes.name
    labels = pl.Series(name, [x if isinstance(x, str) else None for x in categories], pl.String)
    is_missing = labels.is_in(list(reading.na)).fill_null(False)
    codes, labels = (pl.select(pl.when(~is_missing).then(x)).to_series() for x in (codes, labels))
    if not labels.count():
        return Column(as_asked(codes, reading))
    if labels.count() == codes.count():
        return Column(labels, codes=codes)
    text = labels.fill_null(codes.cast(pl.String))
    if is_among(name, reading.text):
        return Column(text)
    label, code = labels.drop_nulls()[0], codes.filter(labels.is_not_null())[0]
    doubt = (
        f"{name} labels only some of its values, such as {code} for {label!r}. Read that as "
        f"missing with {option('na', label)}, or as a number with {option('codes', name)}."
    )
    return Column(text, doubt)


def _storable(column: pl.Series) -> pl.Series:
    column = portable(column, EXACT_BELOW[pl.Float64])
    dtype = column.dtype
    if dtype in (pl.String, pl.Time):
        return column.cast(pl.String).fill_null("")
    if dtype.is_temporal() or dtype.is_float():
        return column
    doubles = column.cast(pl.Float64)
    is_long = not dtype.is_decimal() and (doubles.abs() < 2**30).all() and not column.has_nulls()
    return column.cast(pl.Int32) if is_long else doubles
