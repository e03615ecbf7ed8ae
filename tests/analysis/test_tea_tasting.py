"""Unblocked experiments, against the tea-tasting package."""

import numpy as np
import polars as pl
import pytest
import tea_tasting as tt

import mlstrat_sql as mls

UNBLOCKED = {"unit": "user", "arm": "variant", "control": 0, "block": None}


@pytest.fixture(scope="module", params=[1, 0.25], ids=["50/50", "80/20"])
def users(request):
    generated = tt.make_users_data(covariates=True, rng=1, n_users=20_000, ratio=request.param)
    return pl.from_arrow(generated)


def theirs(users, metric):
    return tt.Experiment(metric=metric).analyze(users)["metric"]


def their_error(result):
    return result.effect_size / result.statistic


@pytest.mark.parametrize(
    ("ours", "metric"),
    [
        ({"metrics": "revenue"}, tt.Mean("revenue")),
        ({"ratios": {"rate": ["orders", "sessions"]}}, tt.RatioOfMeans("orders", "sessions")),
        ({"ratios": {"value": ["revenue", "orders"]}}, tt.RatioOfMeans("revenue", "orders")),
    ],
    ids=["mean", "ratio", "ratio with zeros below"],
)
def test_the_sample_estimand_is_theirs_without_adjustment(surface, users, ours, metric):
    result = surface.analyze(users, **UNBLOCKED, **ours, estimand="sample")
    expected = theirs(users, metric)
    np.testing.assert_allclose(
        result.select("control_mean", "effect", "ci_lower", "ci_upper", "p_value", "lift").row(0),
        [
            expected.control,
            expected.effect_size,
            expected.effect_size_ci_lower,
            expected.effect_size_ci_upper,
            expected.pvalue,
            expected.rel_effect_size,
        ],
        rtol=1e-6,
    )


@pytest.mark.parametrize("estimand", ["sample", "population"])
@pytest.mark.parametrize(
    ("ours", "metric"),
    [
        ({"metrics": "revenue"}, tt.Mean("revenue", "revenue_covariate")),
        (
            {"ratios": {"per_session": ["revenue", "sessions"]}},
            tt.RatioOfMeans("revenue", "sessions", "revenue_covariate"),
        ),
    ],
    ids=["mean", "ratio"],
)
def test_cuped_agrees_up_to_the_choice_of_slope(users, ours, metric, estimand):
    """Their slope pools all units, and ours minimises the variance, so the two differ a little."""
    plain, adjusted = (
        mls.analyze(users, **UNBLOCKED, **ours, covariates=names, estimand=estimand)
        for names in ((), "revenue_covariate")
    )
    expected = theirs(users, metric)
    gap, adjustment = (abs(r["effect"].item() - expected.effect_size) for r in (adjusted, plain))
    assert gap < 0.05 * their_error(expected) < adjustment / 10
    assert adjusted["std_error"].item() == pytest.approx(their_error(expected), rel=0.002)
    assert plain["std_error"].item() > 1.1 * their_error(expected)
