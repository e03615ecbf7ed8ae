import itertools

import numpy as np
import polars as pl
import pytest
from oracles import Blocked, brute_force_test, experiment
from polars.testing import assert_frame_equal
from scipy import stats

import mlstrat_sql as mls

ENUMERABLE = {
    "fours": [(2, 2)] * 4,
    "pairs": [(1, 1)] * 9,
    "one in three": [(1, 2)] * 6,
    "unequal": [(2, 3), (4, 2), (2, 2)],
    "unblocked": [(8, 5)],
}


def run(surface, frame, **options):
    return surface.randomization_test(frame, unit="id", metrics="y", **options).row(0, named=True)


def shifted(frame, effect):
    return (frame["y"] - effect * (frame["arm"] == "treatment").cast(float)).to_numpy()


def assert_inverts(row, p_value_at, alpha=0.05):
    assert row["p_value"] == pytest.approx(p_value_at(0), rel=1e-12)
    for limit, outward in ((row["ci_lower"], -1e-4), (row["ci_upper"], 1e-4)):
        if np.isfinite(limit):
            assert p_value_at(limit - outward) > alpha >= p_value_at(limit + outward)
        else:
            assert p_value_at(outward * 1e7) > alpha


@pytest.mark.parametrize("design", ENUMERABLE)
@pytest.mark.parametrize("statistic", ["studentized", "difference"])
def test_exact_tests_and_intervals_equal_brute_force(surface, design, statistic):
    frame = experiment(ENUMERABLE[design])
    row = run(surface, frame, statistic=statistic)
    assert row["exact"]
    assert row["effect"] == pytest.approx(Blocked(frame).effect(frame["y"].to_numpy()))
    assert np.isfinite([row["ci_lower"], row["ci_upper"]]).all()
    assert_inverts(row, lambda effect: brute_force_test(frame, shifted(frame, effect), statistic))


@pytest.mark.parametrize(
    ("alternative", "open_end"), [("greater", "ci_upper"), ("less", "ci_lower")]
)
def test_one_sided_tests(surface, alternative, open_end):
    frame = experiment(ENUMERABLE["unequal"])
    row = run(surface, frame, alternative=alternative, alpha=0.1)
    assert np.isinf(row[open_end])
    assert_inverts(
        row, lambda e: brute_force_test(frame, shifted(frame, e), alternative=alternative), 0.1
    )


@pytest.mark.parametrize("design", ENUMERABLE)
def test_ties_count(surface, design):
    frame = experiment(ENUMERABLE[design], seed=3).with_columns(y=0.1 * (pl.col("y") > 10))
    assert run(surface, frame)["p_value"] == pytest.approx(
        brute_force_test(frame, frame["y"].to_numpy())
    )


def test_adjustment_ignores_the_labels(surface):
    frame = experiment(ENUMERABLE["fours"])
    dummies = frame["block"].to_dummies().to_numpy()

    def adjusted(y):
        y = y - np.polyfit(frame["score"], y, 1)[0] * frame["score"].to_numpy()
        regressors = np.column_stack([frame["x1"], frame["x2"], dummies])
        return y - regressors @ np.linalg.lstsq(regressors, y)[0]

    row = run(surface, frame, score="score", covariates=["x1", "x2"])
    assert_inverts(row, lambda effect: brute_force_test(frame, adjusted(shifted(frame, effect))))


def test_the_interval_of_the_plain_difference_is_an_order_statistic(surface):
    frame = experiment(ENUMERABLE["pairs"])
    differences = Blocked(frame).differences(frame["y"].to_numpy())
    subsets = itertools.chain(*(itertools.combinations(differences, k) for k in range(1, 10)))
    means = sorted(map(np.mean, subsets))
    row = run(surface, frame, statistic="difference")
    # floor(0.025 * 512) = 12 from each end, of which the observed assignment is the first.
    assert (row["ci_lower"], row["ci_upper"]) == pytest.approx((means[11], means[-12]), rel=1e-7)


def test_too_few_assignments_give_an_unbounded_interval(surface):
    row = run(surface, experiment([(2, 2)] * 2))
    assert (row["ci_lower"], row["ci_upper"], row["draws"]) == (-np.inf, np.inf, 36)
    assert "Too few" in row["notes"]


def test_one_treated_unit_is_tested_by_its_rank(surface):
    frame = experiment([(1, 499)])
    distance = (frame["y"] - frame["y"].mean()).abs()
    expected = (distance >= distance.filter(frame["arm"] == "treatment")).mean()
    assert run(surface, frame)["p_value"] == pytest.approx(expected)


def test_a_constant_outcome_is_no_evidence(surface):
    row = run(surface, experiment([(2, 3)] * 30).with_columns(y=0.1))
    assert (row["p_value"], row["effect"]) == (1, 0)


@pytest.mark.parametrize(
    "sizes", [[(2, 2)] * 7, [(1, 1)] * 18, [(11, 10)], [(2, 2), (8, 8), (2, 2)]]
)
def test_monte_carlo_agrees_with_enumeration(surface, sizes):
    frame = experiment(sizes, effect=0.2)
    row = run(surface, frame, draws=40_000)
    exact = brute_force_test(frame, frame["y"].to_numpy())
    assert (row["exact"], row["draws"], row["notes"]) == (False, 40_000, "")
    assert stats.binomtest(round(row["p_value"] * 40_001) - 1, 40_000, exact).pvalue > 0.001


@pytest.mark.parametrize(
    "sizes",
    [
        [(2, 2)] * 1100 + [(3, 4)],
        [(4, 4)] * 300 + [(7, 8)],
        [(2, 18)] * 150 + [(4, 35)],
        [(1, 1)] * 2500,
        [(60, 70)] * 3,
    ],
)
def test_large_experiments_draw_for_real_and_agree_with_the_t_test(surface, sizes):
    frame = experiment(sizes, effect=0)
    row = run(surface, frame, draws=3999)
    t_test = mls.analyze(frame, unit="id", metrics="y", estimand="sample").row(0, named=True)
    assert (row["draws"], row["notes"]) == (3999, "")
    assert row["p_value"] == pytest.approx(t_test["p_value"], abs=0.03)
    for limit in ("ci_lower", "ci_upper"):
        assert row[limit] == pytest.approx(t_test[limit], abs=0.12 * t_test["std_error"])


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_plain_sql_approximates_large_blocks_and_says_so(plain_sql, alternative):
    frame = experiment([(900, 1100), (500, 500), (1, 1)], effect=0)
    approximate, drawn = (
        run(s, frame, alternative=alternative, draws=39_999) for s in (plain_sql, mls)
    )
    assert approximate["notes"].startswith("Normal approximation")
    assert (approximate["draws"], drawn["draws"], drawn["notes"]) == (0, 39_999, "")
    for name in ("effect", "p_value", "ci_lower", "ci_upper"):
        assert approximate[name] == pytest.approx(drawn[name], abs=0.01)


def test_a_seed_repeats_whatever_the_row_order_and_block_labels(surface):
    frame = experiment([(2, 2)] * 40 + [(15, 15)], effect=0)
    relabelled = frame.reverse().with_columns((-pl.col("block")).cast(str))
    first = run(surface, frame, seed="a", draws=999)
    assert run(surface, relabelled, seed="a", draws=999) == pytest.approx(first)
    assert run(surface, frame, seed="b", draws=999)["ci_lower"] != pytest.approx(first["ci_lower"])


def test_several_arms_permute_only_the_two_compared(surface):
    frame = mls.assign(
        experiment([(9, 9)]).drop("block", "arm"), unit="id", seed=1, arms=["control", "a", "b"]
    )
    together = surface.randomization_test(
        frame, unit="id", metrics=["y", "x1"], covariates={"y": "x2"}
    )
    apart = [
        mls.randomization_test(
            frame.filter(pl.col("arm").is_in([arm, "control"])),
            unit="id",
            metrics=metric,
            covariates=covariates,
        )
        for metric, covariates in (("y", ["x2"]), ("x1", []))
        for arm in "ab"
    ]
    assert_frame_equal(together, pl.concat(apart))


def test_clusters_are_permuted_whole(surface):
    schools = experiment(ENUMERABLE["unblocked"])
    pupils = schools.with_columns(cluster="id", pupil=pl.int_ranges(1 + pl.col("id") % 4)).explode(
        "pupil"
    )
    pupils = pupils.with_columns(y=pl.col("y") + pl.col("pupil"), id=pl.int_range(pl.len()))

    def totals(effect):
        y = shifted(pupils, effect)
        return np.bincount(pupils["cluster"], y - y.mean())[schools["id"]]

    row = run(surface, pupils, cluster="cluster")
    means = dict(pupils.group_by("arm").agg(pl.col("y").mean()).rows())
    assert row["effect"] == pytest.approx(means["treatment"] - means["control"])
    assert_inverts(row, lambda effect: brute_force_test(schools, totals(effect)))
