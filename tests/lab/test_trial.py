"""The lab's arithmetic for many allocations, against enumeration and the product's analysis."""

from itertools import combinations, product

import numpy as np
import polars as pl
import pytest

import mlstrat_sql as mls
from mlstrat_sql.lab.trial import estimates, exact_variance, least_effects, run_trial

RANDOM = np.random.RandomState(0)
X = RANDOM.exponential(size=14)
Y0 = X + RANDOM.normal(size=14)
Y1 = 2 * Y0 + RANDOM.normal(size=14)
OUTCOMES = np.array([Y0, Y1 - np.mean(Y1 - Y0)])
BLOCK = np.repeat([0, 1, 2], [4, 7, 3])


def allocations(block, counts):
    """All of them, with each unit's weight in the blocked difference."""
    ways = [combinations(np.flatnonzero(block == b), count) for b, count in enumerate(counts)]
    z = np.array([np.isin(range(len(block)), sum(chosen, ())) for chosen in product(*ways)])
    share = (np.array(counts) / np.bincount(block))[block]
    return z, np.where(z, 1 / share, -1 / (1 - share)) / len(block)


def results(block, z, y):
    arms = np.where(z, "treatment", "control")
    return pl.DataFrame({"id": range(14), "block": block, "arm": arms, "y": y, "x": X})


def test_the_variance_is_that_of_all_allocations():
    z, contrasts = allocations(BLOCK, [2, 3, 2])
    errors = np.sum(contrasts * np.where(z, *OUTCOMES[::-1]), axis=1)
    assert errors.mean() == pytest.approx(0, abs=1e-12)
    assert exact_variance(BLOCK, z[0], OUTCOMES) == pytest.approx(errors.var())

    mixed = RANDOM.permutation(14)
    trial = run_trial(BLOCK[mixed] + 5, z[0, mixed], OUTCOMES[:, mixed], None, 4000, RANDOM)
    assert trial.variance == pytest.approx(errors.var())
    assert trial.errors.var() == pytest.approx(errors.var(), rel=0.06)
    assert np.abs(trial.errors[:, None] - errors).min(axis=1).max() < 1e-9


@pytest.mark.parametrize(
    ("block", "counts", "adjustment"),
    [(BLOCK, [2, 3, 2], {"score": "x"}), (0 * BLOCK, [7], {"covariates": "x"})],
    ids=["default", "cuped"],
)
def test_the_estimates_are_those_of_analyze(block, counts, adjustment):
    z, contrasts = (rows[[17, 400]] for rows in allocations(block, counts))
    observed = np.where(z, Y1, Y0)
    expected = [
        mls.analyze(results(block, *row), unit="id", metrics="y", **adjustment)["effect"].item()
        for row in zip(z, observed, strict=True)
    ]
    assert estimates(z, contrasts, observed, X) == pytest.approx(expected)


@pytest.mark.parametrize("score", [None, "x"])
def test_the_randomization_test_rejects_just_above_each_threshold(score):
    z, contrasts = allocations(BLOCK, [2, 3, 2])
    observed = np.where(z, Y1, Y0)
    least = least_effects(z, contrasts, observed, score and X - X.mean())
    for row in (17, 400):
        table = results(BLOCK, z[row], observed[row]).with_columns(
            below=observed[row] + z[row] * (least[row] - 1e-6),
            above=observed[row] + z[row] * (least[row] + 1e-6),
        )
        below, above = mls.randomization_test(
            table, unit="id", metrics=["below", "above"], score=score, statistic="difference"
        )["p_value"]
        assert above <= 0.05 < below
