"""Learn to predict the outcome from a pretest table."""

import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.covariates import describe, encode
from mlstrat_sql.learning.importance import gains_by_swapping
from mlstrat_sql.learning.model import Model
from mlstrat_sql.learning.notes import ModelWarning, notes_on
from mlstrat_sql.learning.storage import Contents
from mlstrat_sql.learning.trees import Floats
from mlstrat_sql.operations.unit_table import horizon_columns
from mlstrat_sql.tables import Source, TableLike, open_table

MIN_ROWS = 10
MAX_ROWS, MAX_CELLS = 1_000_000, 100_000_000  # A larger pretest is sampled.
MAX_MAGNITUDE = 1e100  # Leaves room for sums of squares.


def fit(
    pretest: TableLike,
    *,
    unit: str,
    outcome: str,
    covariates: str | Sequence[str] | None = None,
    learner: Any = "auto",
    degree: int = 1,
    seed: int | str = 0,
) -> Model:
    """Learn a model of `outcome` from a table with one row for each `unit`.

    `covariates` defaults to all other columns, less those from the horizon of a `unit_table`.
    `learner` is `auto`, `forest`, `boosting`, `lasso`, `ridge`, `elastic_net`, `ols` or a
    scikit-learn regressor, which is cloned. `degree=2` gives the last four the squares and
    products of the features too. The same rows in any order give the same model.

    A covariate that all but equals the outcome, or a model that predicts nothing, gets a
    `ModelWarning`, which the model keeps in `notes`.
    """
    from mlstrat_sql.learning.learners import require_learner, train

    require_learner(learner, degree)
    random_state = as_random_state(seed)
    source = open_table(pretest)
    unit, outcome = source.column(unit), source.column(outcome)
    if covariates is None:
        left_out = {unit, outcome, *horizon_columns(source.columns)}
        names = [name for name in source.columns if name not in left_out]
    else:
        listed = [covariates] if isinstance(covariates, str) else covariates
        names = [source.column(name) for name in listed]
    check_roles(unit, outcome, names)
    frame = read_training_rows(source, unit, outcome, names, random_state)
    if frame.height < MIN_ROWS:
        raise InputError(
            f"The pretest table has {frame.height} rows, and fitting takes at least {MIN_ROWS}. "
            "Use more history, or assign on a baseline column instead of a model."
        )
    columns = frame.get_columns()
    check_magnitudes(columns)
    described = describe(columns)
    features, target = _in_canonical_order(encode(described, columns), random_state)
    _check_variation(frame.get_column(outcome), features, target)
    name, (predictor, gains), r2, held_out = train(learner, features, target, random_state, degree)
    inputs = described[:-1]
    if gains is None:
        gains = gains_by_swapping(predictor, features, [covariate.width for covariate in inputs])
    notes = notes_on(outcome, inputs, features, target, r2, held_out)
    for note in notes:
        warnings.warn(note, ModelWarning, stacklevel=2)
    return Model(Contents.of(name, inputs, predictor, gains, r2)._replace(notes=notes))


def read_training_rows(
    source: Source, unit: str, outcome: str, covariates: Sequence[str], seed: int
) -> pl.DataFrame:
    """All the rows, or past a limit a sample that is the same on every engine."""
    units = source.query("check_pretest", [unit, outcome], unit=unit, outcome=outcome).item()
    columns = [*covariates, outcome]
    most = min(MAX_ROWS, MAX_CELLS // len(columns))
    if units <= most:
        return source.frame(columns)
    arguments = {"unit": unit, "columns": columns, "share": most / units, "seed": seed}
    return source.query("sample_units", [unit, *columns], **arguments)


def as_random_state(seed: int | str) -> int:
    if isinstance(seed, bool) or not isinstance(seed, Integral | str):
        raise InputError(f"seed is an integer or text, not {seed!r}.")
    text = str(seed)
    return int(text) if text.isdecimal() and int(text) < 2**32 else zlib.crc32(text.encode())


def check_roles(unit: str, outcome: str, covariates: Sequence[str]) -> None:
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


def check_magnitudes(columns: Sequence[pl.Series]) -> None:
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


def _in_canonical_order(matrix: Floats, seed: int) -> tuple[Floats, Floats]:
    """The features and the outcome (the last row), in a random order that row order cannot affect.

    The units are first sorted by their values, since the type and order of ids differ by engine.
    """
    # Sorting compares bytes, so zero and NaN must each have one spelling.
    matrix += 0.0
    matrix[np.isnan(matrix)] = np.nan
    units = np.ascontiguousarray(matrix.T, dtype="<f8").view(f"V{8 * len(matrix)}")
    # Unlike NumPy's newer generators, RandomState promises the same stream in every release.
    order = np.random.RandomState(seed).permutation(np.argsort(units.ravel()))
    ordered = matrix.take(order, axis=1)
    return ordered[:-1], ordered[-1]


def _check_variation(outcome: pl.Series, features: Floats, target: Floats) -> None:
    if target.min() == target.max():
        raise InputError(
            f"{outcome.name} is {outcome[0]} in all {len(outcome):,} rows, so there is nothing to "
            "predict. Choose another outcome, or a longer period."
        )
    bits = features.view(np.int64)
    if (bits == bits[:, :1]).all():
        raise InputError(
            f"No covariate can predict {outcome.name}: each is constant, all NULL, or text that "
            "never repeats. Add one that varies between units."
        )
