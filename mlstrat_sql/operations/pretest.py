"""Brings a checked pretest table to Python, for the operations that fit on parts of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.covariates import TEXT_TYPES
from mlstrat_sql.operations.columns import Columns, Names
from mlstrat_sql.operations.fit import check_magnitudes, check_roles, read_training_rows
from mlstrat_sql.operations.unit_table import horizon_columns
from mlstrat_sql.tables import Source
from mlstrat_sql.tables.source import DESIGN_COLUMNS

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
    if covariates is None:
        # An earlier experiment's table still has what assign added to it.
        added = source.named(*DESIGN_COLUMNS, "wave", "assigned_at") if took else []
        left_out = {unit, outcome, *took, *added, *horizon_columns(source.columns)}
        names = [name for name in source.columns if name not in left_out]
    else:
        names = [str(name) for name in Columns(source).several(covariates)]
    check_roles(unit, outcome, names)
    if unknown := {outcome, *took} & {*names, *others} or {outcome} & {*took}:
        raise InputError(
            f"{min(unknown)} is the outcome or the treatment, so it is not known before the "
            "experiment. Give it no other role."
        )
    read = list(dict.fromkeys([*names, *others, *took]))
    rows = read_training_rows(source, unit, outcome, read, seed)
    check_magnitudes(rows.get_columns())
    # An enum's order, unlike its text's, differs between engines.
    rows = pl.DataFrame(
        [c.cast(pl.String) if c.dtype in TEXT_TYPES else c for c in rows]
    )
    rows = rows.fill_nan(None).sort(pl.all())
    treated = _treated(rows[took[0]]) if took else np.zeros(rows.height, np.bool_)
    return Pretest(rows, outcome, names, treated)


def _treated(column: pl.Series) -> NDArray[np.bool_]:
    values = column.cast(pl.Float64).fill_nan(None) if column.dtype.is_numeric() else column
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
