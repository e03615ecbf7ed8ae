"""A huge block is drawn by tossing coins, and must still give every split alike."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import mlstrat_sql as mls
from mlstrat_sql.kernels.draws import FEWEST_TOSSED, Blocks, sample_draws

SIZES = [(4200, 2100), (6001, 2050), (21_003, 2100)]


def drawn_sums(y, k, draws):
    """The sum of y in the smaller arm, and a term that is zero only if that arm has k units."""
    n = len(y)
    assert k >= FEWEST_TOSSED
    treated, first = (np.arange(n) < k).astype(int), np.arange(n) == 0
    terms = sample_draws(Blocks.of(y, np.ones(n), treated, np.ones(n), first), draws, seed=1)
    return np.rint((terms[:, 0] + y.sum() / (n - k)) / (1 / k + 1 / (n - k))), terms[:, 1]


@pytest.mark.parametrize(("n", "k"), SIZES)
def test_a_few_units_fall_into_every_pattern_as_often_as_they_should(n, k):
    y = np.zeros(n)
    y[[0, 1, 4096, n - 1]] = [1, 2, 4, 8]
    patterns, wrong_size = drawn_sums(y, k, 40_000)
    assert np.abs(wrong_size).max() < 1e-12
    chosen = np.array([pattern.bit_count() for pattern in range(16)])
    chances = stats.hypergeom.pmf(chosen, n, 4, k) / np.array([1, 4, 6, 4, 1])[chosen]
    counts = np.bincount(patterns.astype(int), minlength=16)
    assert stats.chisquare(counts, 40_000 * chances).pvalue > 0.001


@pytest.mark.parametrize(("n", "k"), SIZES)
def test_the_count_from_the_first_half_is_hypergeometric(n, k):
    counts, _ = drawn_sums((np.arange(n) < n // 2).astype(float), k, 20_000)
    law = stats.hypergeom(n, n // 2, k)
    edges = law.ppf(np.linspace(0.1, 0.9, 9))
    found = np.bincount(np.searchsorted(edges, counts))
    assert stats.chisquare(found, 20_000 * np.diff([0, *law.cdf(edges), 1])).pvalue > 0.001


def test_a_conversion_gets_fishers_p_value():
    cells = {("control", 1): 100, ("control", 0): 2400, ("new", 1): 330, ("new", 0): 6670}
    rows = [cell for cell, count in cells.items() for _ in range(count)]
    frame = pl.DataFrame(rows, schema=["arm", "y"], orient="row").with_row_index("id")
    exact = stats.fisher_exact([[330, 6670], [100, 2400]], alternative="greater").pvalue
    for statistic in ("difference", "studentized"):
        row = mls.randomization_test(
            frame, unit="id", metrics="y", block=None, alternative="greater", statistic=statistic
        )
        assert (
            stats.binomtest(round(row["p_value"].item() * 10_000) - 1, 9999, exact).pvalue > 0.001
        )
