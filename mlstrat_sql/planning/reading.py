"""Reads a pretest table, and scores its units with models that did not see them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mlstrat_sql.arrays import Floats, Integers
from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.covariates import describe
from mlstrat_sql.learning.refitting import feature_matrix, out_of_fold
from mlstrat_sql.operations.pretest import MAX_CELLS, MAX_ROWS
from mlstrat_sql.planning.history import History
from mlstrat_sql.tables import Source

FEWEST_UNITS = 20
FOLDS = 5
ROWS_FOR_TWO_FOLDS = 100_000  # Half of these teach a model nearly as much as all.


class Learning(NamedTuple):
    """How the score is learned, as for `fit`."""

    covariates: Sequence[str]
    learner: Any
    degree: int


def read_history(
    source: Source,
    design: Mapping[str, Any],
    outcomes: Sequence[str],
    adjust_for: Sequence[str],
    learning: Learning | None,
    random: np.random.Generator,
) -> tuple[History, int]:
    """With the table's number of rows, of which a very large table gives only a sample.

    `outcomes` is the outcome, or a numerator and a denominator.
    """
    unit, cluster, score = design["unit"], design["cluster"], design["score"]
    numeric = [*adjust_for, *design["binned"]]
    checked = list(filter(None, [unit, cluster, score, *outcomes, *numeric, *design["within"]]))
    roles = {"design": design, "outcomes": outcomes, "covariates": numeric}
    total = source.query("check_history", checked, **roles).item()
    inputs = learning.covariates if learning else ()
    columns = list(dict.fromkeys([*checked, *inputs]))
    rows = _sample(source, columns, cluster or unit, total, len(columns))
    width = sum(covariate.width for covariate in describe([rows[name] for name in inputs]))
    if width > len(columns) and width * rows.height > MAX_CELLS:  # A text makes many features.
        rows = _sample(source, columns, cluster or unit, total, width)
    rows = rows[_codes(rows, [unit]).argsort()]

    member_of = _codes(rows, [cluster or unit])
    count = int(member_of.max(initial=-1)) + 1
    if count < FEWEST_UNITS:
        raise InputError(
            f"The pretest table has {count} {'clusters' if cluster else 'rows'}, and it takes at "
            f"least {FEWEST_UNITS} to tell how much the outcome varies. Use more history."
        )
    member_of = random.permutation(count)[member_of]  # This breaks ties, and deals the folds.

    def totals(values: Floats) -> Floats:
        return np.bincount(member_of, values).astype(np.float64)

    outcome, *denominator = (_numbers(rows, name) for name in outcomes)
    base = denominator[0] if denominator else np.ones(rows.height)
    _require_variation(totals(outcome), totals(base), outcomes)
    if learning is not None:
        scores = _unseen_scores(rows, outcome, member_of, learning, int(random.integers(2**32)))
    else:
        scores = np.zeros(rows.height) if score is None else _numbers(rows, score)
    amounts = np.reshape([totals(_standardized(_numbers(rows, x))) for x in numeric], (-1, count))
    history = History(
        outcome=totals(outcome),
        base=totals(base),
        people=totals(np.ones(rows.height)),
        score=totals(_standardized(scores)),
        covariates=amounts[: len(adjust_for)],
        binned=amounts[len(adjust_for) :],
        group=_groups(rows, member_of, design),
        is_binary=not denominator and bool(np.isin(outcome, (0, 1)).all()),
        is_plain_mean=not denominator and not cluster,
    )
    return history, total


def _sample(source: Source, columns: list[str], key: str, total: int, width: int) -> pl.DataFrame:
    """As many of the `total` rows as there is room for, at `width` numbers each."""
    share = min(MAX_ROWS, MAX_CELLS // width) / total
    if share >= 1:
        return source.frame(columns)
    return source.query("sample_units", columns, unit=key, columns=columns, share=share, seed=0)


def _unseen_scores(
    rows: pl.DataFrame, outcome: Floats, member_of: Integers, learning: Learning, seed: int
) -> Floats:
    """Each row's score, from a model that saw neither it nor its cluster."""
    folds = member_of % (2 if rows.height >= ROWS_FOR_TWO_FOLDS else FOLDS)
    features = feature_matrix([rows[name] for name in learning.covariates])
    scores = out_of_fold(
        learning.learner, features, outcome, folds, seed=seed, degree=learning.degree
    )
    # The other folds' mean is low where this one's is high, which would pass for signal.
    sums, counts = np.bincount(folds, outcome), np.bincount(folds)
    centred: Floats = scores - ((sums.sum() - sums) / (counts.sum() - counts))[folds]
    return centred


def _groups(rows: pl.DataFrame, member_of: Integers, design: Mapping[str, Any]) -> Integers:
    """As in `assign`, equal values share the bin of their middle rank."""
    within = _codes(rows, design["within"]) if design["within"] else np.zeros_like(member_of)
    amounts = {f"x{i}": rows[name].cast(pl.Float64) for i, name in enumerate(design["binned"])}
    units = pl.DataFrame({"unit": member_of, "within": within, **amounts}).group_by("unit").mean()
    binned = units.sort("unit").select(
        "within",
        *(
            ((pl.col(name).rank() - 0.5) * count / pl.col(name).count()).floor()
            for name, count in zip(amounts, design["bin_counts"], strict=True)
        ),
    )
    return _codes(binned, binned.columns)


def _codes(rows: pl.DataFrame, names: Sequence[str]) -> Integers:
    """Numbers the distinct rows from 0, in an order that is the same on every engine."""
    labels = {str(place): rows[name].cast(pl.String) for place, name in enumerate(names)}
    ranks = pl.DataFrame(labels).select(pl.struct(pl.all()).rank("dense")).to_series()
    return ranks.to_numpy().astype(np.int64) - 1


def _numbers(rows: pl.DataFrame, name: str) -> Floats:
    return rows[name].cast(pl.Float64).to_numpy()


def _standardized(values: Floats) -> Floats:
    """As in the analysis, a NULL takes the mean."""
    known = values[~np.isnan(values)]
    if len(known) == 0 or known.min() == known.max():
        return np.zeros(len(values))
    return np.where(np.isnan(values), 0, (values - known.mean()) / known.std())


def _require_variation(outcome: Floats, base: Floats, names: Sequence[str]) -> None:
    if base.min() < 0 or base.max() == 0:
        raise InputError(
            f"The denominator {names[-1]} is negative somewhere, or zero everywhere. "
            "Divide by a count or an amount."
        )
    if np.abs(outcome - outcome.sum() / base.sum() * base).max() <= 1e-13 * np.abs(outcome).max():
        raise InputError(
            f"{' / '.join(names)} does not vary in the pretest table, so it says nothing about "
            "the noise to expect. Choose another outcome, or a longer period."
        )
