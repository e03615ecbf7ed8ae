"""Learn to predict the outcome from a pretest table."""

import warnings
import zlib
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from mlstrat_sql.arrays import Floats
from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.covariates import describe, encode
from mlstrat_sql.learning.importance import gains_by_swapping
from mlstrat_sql.learning.model import Model
from mlstrat_sql.learning.notes import ModelWarning, notes_on
from mlstrat_sql.learning.storage import Contents
from mlstrat_sql.learning.trees import MAX_FEATURES
from mlstrat_sql.operations.columns import Names
from mlstrat_sql.operations.pretest import covariate_names, training_rows
from mlstrat_sql.tables import TableLike, open_table

MIN_ROWS = 10


def fit(
    pretest: TableLike,
    *,
    unit: str,
    outcome: str,
    covariates: Names | None = None,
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
    names = covariate_names(source, unit, outcome, covariates)
    frame = training_rows(source, unit, outcome, names, random_state)
    described = describe(frame.get_columns())
    _check_size(frame.height, sum(covariate.width for covariate in described[:-1]))
    features, target = _in_canonical_order(encode(described, frame.get_columns()), random_state)
    _check_variation(frame.get_column(outcome), features, target)
    name, (predictor, gains), r2, held_out = train(learner, features, target, random_state, degree)
    inputs = described[:-1]
    if gains is None:
        gains = gains_by_swapping(predictor, features, [covariate.width for covariate in inputs])
    notes = notes_on(outcome, inputs, features, target, r2, held_out)
    for note in notes:
        warnings.warn(note, ModelWarning, stacklevel=2)
    return Model(Contents.of(name, inputs, predictor, gains, r2)._replace(notes=notes))


def as_random_state(seed: int | str) -> int:
    if isinstance(seed, bool) or not isinstance(seed, Integral | str):
        raise InputError(f"seed is an integer or text, not {seed!r}.")
    text = str(seed)
    is_small = text.isdecimal() and len(text) < 1000 and int(text) < 2**32
    return int(text) if is_small else zlib.crc32(text.encode(errors="surrogatepass"))


def _check_size(rows: int, width: int) -> None:
    if rows < MIN_ROWS:
        raise InputError(
            f"The pretest table has {rows} rows, and fitting takes at least {MIN_ROWS}. "
            "Use more history, or assign on a baseline column instead of a model."
        )
    if width > MAX_FEATURES:
        raise InputError(
            f"The covariates make {width:,} features, and a model has at most {MAX_FEATURES:,}. "
            "List fewer covariates."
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
