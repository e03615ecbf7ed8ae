"""Many metrics, many arms and many looks."""

import itertools

import numpy as np
import polars as pl
import pytest
from oracles import experiment
from scipy import stats

import mlstrat_sql as mls

METRICS = ["y", "x1", "x2", "near"]


def with_metrics(frame):
    is_treated = pl.col("arm") != "control"
    return frame.with_columns(
        near=pl.col("y") + pl.col("x2") / 3, x1=pl.col("x1") + is_treated, same=1
    )


THREE_ARMS = with_metrics(experiment([(4, 2)] * 20)).with_columns(
    arm=pl.when((pl.col("arm") != "control") & (pl.col("id").rank().over("block", "arm") > 2))
    .then(pl.lit("other"))
    .otherwise("arm")
)


def holm(p):
    return [min(1, max(q * sum(r >= q for r in p) for q in p if q <= own)) for own in p]


@pytest.mark.parametrize(
    ("correction", "expected"),
    [("holm", holm), ("benjamini_hochberg", stats.false_discovery_control)],
)
@pytest.mark.parametrize("operation", ["analyze", "randomization_test"])
def test_corrections_span_metrics_and_arms(surface, operation, correction, expected):
    options = {"draws": 199} if operation == "randomization_test" else {}
    result = getattr(surface, operation)(
        THREE_ARMS, unit="id", metrics=METRICS, correction=correction, **options
    )
    assert result["metric"].to_list() == [name for name in METRICS for _ in range(2)]
    assert result["p_adjusted"].to_list() == pytest.approx(
        list(expected(result["p_value"].to_list()))
    )


def test_a_row_without_a_p_value_is_not_counted():
    frame = THREE_ARMS.with_columns(stuck=pl.col("arm") != "control")
    result = mls.analyze(frame, unit="id", metrics=["stuck", "y"], correction="holm")
    assert result["p_adjusted"][:2].to_list() == [None, None]
    assert result["p_adjusted"][2:].to_list() == pytest.approx(
        holm(result["p_value"][2:].to_list())
    )


@pytest.mark.parametrize("alternative", ["two-sided", "less"])
def test_westfall_young_against_every_assignment(surface, alternative):
    frame = with_metrics(experiment([(5, 6)], effect=2))
    values, treated = frame[METRICS].to_numpy(), (frame["arm"] != "control").to_numpy()

    def extremity(rows):
        t = stats.ttest_ind(values[rows], values[~rows], equal_var=False).statistic
        return abs(t) if alternative == "two-sided" else -t

    observed = extremity(treated)
    picks = itertools.combinations(range(11), 5)
    drawn = np.array([extremity(np.isin(range(11), pick)) for pick in picks])
    steps = [(drawn[:, observed <= own].max(1) >= own - 1e-9).mean() for own in observed]
    expected = [max(np.compress(observed >= own, steps)) for own in observed]
    result = surface.randomization_test(
        frame, unit="id", metrics=METRICS, correction="westfall_young", alternative=alternative
    )
    assert result["p_adjusted"].to_list() == pytest.approx(expected)


def test_westfall_young_charges_for_arms_but_not_for_copies(surface):
    frame = THREE_ARMS.with_columns(copy=2 * pl.col("x1"))
    result = surface.randomization_test(
        frame, unit="id", metrics=["x1", "copy"], correction="westfall_young", draws=199
    )
    assert result["p_adjusted"].to_list() == pytest.approx(
        2 * holm(result["p_value"][:2].to_list())
    )


def test_the_anytime_p_value_is_a_mixture_of_likelihood_ratios(surface):
    frame = experiment([(2, 2)] * 40, effect=1)
    options = {"unit": "id", "metrics": ["y"], "anytime": True, "planned_units": 400}
    row = surface.analyze(frame, **options).row(0, named=True)
    a = -2 * np.log(0.05)
    spread = np.sqrt(1 + 160 / 400 * (a + np.log(1 + a)))

    def evidence(t):
        return stats.t.pdf(t, row["df"], scale=spread) / stats.t.pdf(t, row["df"])

    assert row["p_value"] == pytest.approx(1 / evidence(row["effect"] / row["std_error"]))
    assert evidence((row["ci_upper"] - row["effect"]) / row["std_error"]) == pytest.approx(20)


def test_daily_looks_fool_only_the_ordinary_interval():
    random, units = np.random.RandomState(0), 2000
    z = np.arange(units) % 2
    outcomes = {f"y{run}": random.normal(size=units) + z / 2 for run in range(200)}
    frame = pl.DataFrame({"id": range(units), "block": np.arange(units) // 4, "arm": z, **outcomes})

    def ever_missed(**options):
        looks = pl.concat(
            mls.analyze(frame.head(n), unit="id", metrics=list(outcomes), control=0, **options)
            for n in (100, 160, 280, 440, 720, 1200, 2000)
        )
        return looks.filter(~pl.lit(0.5).is_between("ci_lower", "ci_upper"))["metric"].n_unique()

    assert ever_missed(anytime=True, planned_units=units) <= 10 < 25 < ever_missed()


def test_anytime_intervals_wait_for_enough_units(surface):
    frame = experiment([(2, 2)] * 24, effect=9)
    row = surface.analyze(frame, unit="id", metrics=["y"], anytime=True).row(0, named=True)
    limits = [row[name] for name in ("ci_lower", "ci_upper", "lift_ci_lower", "lift_ci_upper")]
    assert (row["p_value"], limits) == (1, [-np.inf, np.inf] * 2)
    assert row["notes"] == "There are too few units so far to bound the effect."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correction": "westfall_young"}, "needs draws. Use randomization_test"),
        ({"correction": "bonferroni"}, "correction must be one of holm, benjamini_hochberg"),
        ({"planned_units": 500}, "Set anytime to true"),
        ({"anytime": "yes"}, "anytime must be one of true, false"),
    ],
)
def test_bad_arguments(surface, options, message):
    with pytest.raises(mls.InputError, match=message):
        surface.analyze(THREE_ARMS, unit="id", metrics=["y"], **options)
