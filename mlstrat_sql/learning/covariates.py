"""How a table's columns become the numeric features that learners see."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from mlstrat_sql.arrays import Floats
from mlstrat_sql.errors import InputError
from mlstrat_sql.series import unnamed

# Each kind of covariate, as messages name it. The keys are part of the saved format.
KINDS = {
    "number": "numbers",
    "text": "text",
    "timestamp": "dates or timestamps",
    "duration": "durations",
    "time": "times of day",
    "empty": "only NULLs",
}

MAX_LEVELS = 100
MIN_LEVELS = 4
LEVELS_IN_ALL = 2000  # Shared between the text columns, when there are many.

TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class Covariate:
    name: str
    kind: str
    levels: tuple[str | None, ...] = ()  # The texts that have an indicator; None stands for NULL.

    @property
    def width(self) -> int:
        return {"text": len(self.levels), "empty": 0}.get(self.kind, 1)

    def encode(self, column: pl.Series, features: Floats) -> None:
        """Fill this covariate's rows of the feature matrix."""
        if self.kind == "empty":
            return
        column, kind = unnamed(column), _kind_of_type(column)
        if kind != self.kind:
            if not is_empty(column):
                raise InputError(
                    f"{self.name} held {KINDS[self.kind]} when the model was fitted, but is "
                    f"{column.dtype} here (for example {column.drop_nulls()[0]!r}). "
                    "Cast it, or refit the model."
                )
            column = pl.Series(dtype=pl.String).extend_constant(None, len(column))
        if self.kind == "text":
            self._encode_text(column.cast(pl.String), features)
        else:
            features[0] = _as_numbers(column) if kind == self.kind else np.nan

    def _encode_text(self, column: pl.Series, features: Floats) -> None:
        texts = self._texts
        codes = column.cast(texts, strict=False).to_physical().cast(pl.Float64).to_numpy()
        named = len(self.levels) - (None in self.levels)
        features[:named] = codes == np.arange(named)[:, None]
        features[named:] = column.is_null().to_numpy()

    @cached_property
    def _texts(self) -> pl.Enum:
        return pl.Enum([level for level in self.levels if level is not None])


def describe(columns: Sequence[pl.Series]) -> tuple[Covariate, ...]:
    """Decide how to encode each training column. The order of its rows plays no part."""
    kinds = ["empty" if is_empty(column) else _kind_of_type(column) for column in columns]
    limit = min(max(LEVELS_IN_ALL // max(kinds.count("text"), 1), MIN_LEVELS), MAX_LEVELS)
    covariates = []
    for column, kind in zip(columns, kinds, strict=True):
        if kind is None:
            raise InputError(
                f"{column.name} is of type {column.dtype}, which a model cannot use. Turn it into "
                "numbers or text (a length, a field), or leave it out of covariates."
            )
        levels = _commonest(column, limit) if kind == "text" else ()
        covariates.append(Covariate(column.name, kind, levels))
    return tuple(covariates)


def encode(covariates: Sequence[Covariate], columns: Sequence[pl.Series]) -> Floats:
    """A matrix with one row for each feature and one column for each unit. NULL becomes NaN."""
    features = np.empty((sum(covariate.width for covariate in covariates), len(columns[0])))
    start = 0
    for covariate, column in zip(covariates, columns, strict=True):
        covariate.encode(column, features[start : start + covariate.width])
        start += covariate.width
    return features


def _commonest(column: pl.Series, limit: int) -> tuple[str | None, ...]:
    """The commonest texts, with NULL last. One that occurs once can teach nothing."""
    counts = column.cast(pl.String).rename("level").value_counts(name="rows")
    repeated = counts.filter(pl.col("rows") > 1).sort("rows", "level", descending=[True, False])
    return tuple(repeated["level"].head(limit).sort(nulls_last=True))


def _kind_of_type(column: pl.Series) -> str | None:
    dtype = column.dtype
    if dtype.is_numeric() or isinstance(dtype, pl.Boolean):
        return "number"
    if dtype in TEXT_TYPES:
        return "text"
    if isinstance(dtype, pl.Date | pl.Datetime):
        return "timestamp"
    if isinstance(dtype, pl.Duration):
        return "duration"
    return "time" if dtype == pl.Time else None


def is_empty(column: pl.Series) -> bool:
    """Such a column's type is an accident of whatever read it."""
    if column.dtype.is_float():
        return bool(unnamed(column).is_nan().all())
    return column.null_count() == len(column)


def _as_numbers(column: pl.Series) -> Floats:
    """Equal values give equal doubles, whatever their scale, time unit or time zone."""
    dtype = column.dtype
    if isinstance(dtype, pl.Decimal):
        column = column.cast(pl.String)  # A direct cast rounds twice, differently for each scale.
    if not dtype.is_temporal():
        return column.cast(pl.Float64).to_numpy()
    ticks = column.to_physical().fill_null(0).to_numpy()
    if isinstance(dtype, pl.Date):
        seconds = ticks * 86_400.0
    else:
        per_second = TICKS_PER_SECOND[getattr(dtype, "time_unit", "ns")]
        whole, part = np.divmod(ticks, per_second)
        seconds = whole + part / per_second
    return np.where(column.is_null().to_numpy(), np.nan, seconds)
