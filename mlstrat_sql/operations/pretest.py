"""Brings a checked pretest table to Python, for the operations that learn from it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.covariates import MAX_LEVELS, TEXT_TYPES, describe
from mlstrat_sql.operations.columns import Columns, Names
from mlstrat_sql.operations.unit_table import horizon_columns
from mlstrat_sql.series import unnamed
from mlstrat_sql.tables import Source
from mlstrat_sql.tables.source import DESIGN_COLUMNS

MAX_ROWS, MAX_CELLS = 1_000_000, 100_000_000  # A larger pretest is sampled.
MAX_ENCODED = 400_000_000  # Rows times features. A fit holds several copies of them.
MAX_MAGNITUDE = 1e100  # Leaves room for sums of squares.
UNTREATED = ("0", "0.0", "-0.0", "false", "control")


class Pretest(NamedTuple):
    rows: pl.DataFrame  # The covariates, any others that were asked for, and the outcome.
    outcome: str
    covariates: list[str]
    treated: NDArray[np.bool_]


def read_pretest(
    source: Source,
    *,
    unit: str,
    outcome: str,
    covariates: Names | None,
    treatment: str | None,
    seed: int,
    others: Sequence[str] = (),
) -> Pretest:
    """The rows that `fit` would read, sorted by their values so that row order plays no part."""
    unit, outcome = source.column(unit), source.column(outcome)
    took = [] if treatment is None else [source.column(treatment)]
    # An earlier experiment's table still has what assign added to it.
    added = source.named(*DESIGN_COLUMNS, "wave", "assigned_at") if took else []
    names = covariate_names(source, unit, outcome, covariates, unless=[*took, *added])
    if unknown := {outcome, *took} & {*names, *others} or {outcome} & {*took}:
        raise InputError(
            f"{min(unknown)} is the outcome or the treatment, so it is not known before the "
            "experiment. Give it no other role."
        )
    read = list(dict.fromkeys([*names, *others, *took]))
    rows = training_rows(source, unit, outcome, read, seed)
    # An enum's order, unlike its text's, differs between engines.
    rows = pl.DataFrame([c.cast(pl.String) if c.dtype in TEXT_TYPES else c for c in rows])
    rows = rows.fill_nan(None).sort(pl.all())
    treated = _treated(rows[took[0]]) if took else np.zeros(rows.height, np.bool_)
    return Pretest(rows, outcome, names, treated)


def covariate_names(
    source: Source, unit: str, outcome: str, given: Names | None, unless: Sequence[str] = ()
) -> list[str]:
    """Those that were given, or else every column that has no other role."""
    roles = [unit, outcome, *unless]
    names = other_columns(source, roles) if given is None else Columns(source).several(given)
    _check_roles(unit, outcome, names)
    return names


def other_columns(source: Source, roles: Sequence[str | None]) -> list[str]:
    """A unit_table's horizon columns are outcomes too."""
    left_out = {*roles, *horizon_columns(source.columns)}
    return [name for name in source.columns if name not in left_out]


def training_rows(
    source: Source, unit: str, outcome: str, covariates: Sequence[str], seed: int
) -> pl.DataFrame:
    """All the rows, or past a limit a sample that is the same on every engine."""
    units = source.query("check_pretest", [unit, outcome], unit=unit, outcome=outcome).item()
    columns = [*covariates, outcome]

    def read(width: int) -> pl.DataFrame:
        if units <= (most := min(MAX_ROWS, MAX_CELLS // width)):
            return source.frame(columns)
        arguments = {"unit": unit, "columns": columns, "share": most / units, "seed": seed}
        return source.query("sample_units", [unit, *columns], **arguments)

    rows = read(len(columns))
    if rows.height * rows.width * MAX_LEVELS > MAX_ENCODED:  # A text may make that many features.
        texts = [column for column in rows if column.dtype in TEXT_TYPES]
        width = rows.width - len(texts) + sum(text.width for text in describe(texts))
        if rows.height * width > MAX_ENCODED:
            rows = read(width)
    _check_magnitudes(rows.get_columns())
    return rows


def _check_roles(unit: str, outcome: str, covariates: Sequence[str]) -> None:
    if unit == outcome:
        raise InputError(f"{unit} is both the unit and the outcome. Name a column for each.")
    if outcome in covariates:
        raise InputError(
            f"{outcome} is the outcome, so it cannot be a covariate. Leave it out, or use its "
            "value from an earlier period under another name."
        )
    if not covariates:
        raise InputError(
            f"There are no covariates to predict {outcome} from. Give at least one column that is "
            "known before the experiment."
        )
    name, count = Counter(covariates).most_common(1)[0]
    if count > 1:
        raise InputError(f"{name} is in covariates {count} times. List it once.")


def _check_magnitudes(columns: Sequence[pl.Series]) -> None:
    for column in columns:
        if column.dtype != pl.Float64:
            continue
        values = column.to_numpy()
        huge = values[np.isfinite(values) & (np.abs(values) > MAX_MAGNITUDE)]
        if len(huge):
            raise InputError(
                f"{column.name} is beyond ±{MAX_MAGNITUDE:g} in {len(huge):,} of {len(column):,} "
                f"rows (for example {huge[0]:g}). Replace such placeholders, or rescale the column."
            )


def _treated(column: pl.Series) -> NDArray[np.bool_]:
    values = unnamed(column)
    values = values.cast(pl.Float64).fill_nan(None) if values.dtype.is_numeric() else values
    if gaps := values.null_count():
        raise InputError(
            f"{column.name} is NULL in {gaps:,} of {len(column):,} rows. Say for each whether the "
            "unit was treated, or remove those rows."
        )
    treated = ~values.cast(pl.String).str.to_lowercase().is_in(UNTREATED)
    if treated.all() or not treated.any():
        raise InputError(
            f"By {column.name}, {'every' if treated.any() else 'no'} unit was treated (for example "
            f"{column[0]!r}). It must be 0, false or 'control' for the untreated units alone."
        )
    return treated.to_numpy()
