"""Ratio metrics, attrition and caps."""

import numpy as np
import polars as pl
import pytest
from oracles import Blocked, brute_force_test, experiment

import mlstrat_sql as mls

RANDOM = np.random.RandomState(0)
ORDERS = experiment([(2, 2)] * 30 + [(3, 5)]).with_columns(orders=RANDOM.poisson(2, 128))
ORDERS = ORDERS.with_columns(spend=pl.col("y") * pl.col("orders"))
RATIO = {"unit": "id", "ratios": {"order value": ["spend", "orders"]}}
SURVEY = experiment([(60, 80)]).with_columns(
    y=pl.when(pl.Series(RANDOM.random(140)) < 0.6 + 0.3 * (pl.col("arm") == "treatment")).then("y")
)
ATTRITION = {"unit": "id", "metrics": "y", "missing": "attrition"}


def test_a_ratio_has_the_delta_method_s_variance(surface):
    design, totals = Blocked(ORDERS), ORDERS["spend", "orders"].to_numpy()
    values, ratios = np.zeros(len(ORDERS)), []
    for side, rows in enumerate([design.treated, ~design.treated]):
        top, bottom = design.shares @ [totals[cell[side]].mean(0) for cell in design.cells]
        values[rows] = (totals[rows] @ [1, -top / bottom]) / bottom
        ratios.append(top / bottom)
    row = surface.analyze(ORDERS, estimand="sample", **RATIO).row(0, named=True)
    assert row["metric"] == "order value"
    assert row["effect"] == pytest.approx(ratios[0] - ratios[1])
    assert row["lift"] == pytest.approx(ratios[0] / ratios[1] - 1)
    assert row["std_error"] ** 2 == pytest.approx(design.variance(values[:, None]).item())


def test_a_ratio_over_one_is_the_plain_metric():
    options = {"unit": "id", "score": "score", "covariates": ["x1"]}
    result = mls.analyze(
        ORDERS.with_columns(one=1), metrics="y", ratios={"r": ["y", "one"]}, **options
    )
    plain, ratio = result.drop("metric").rows()
    assert ratio == pytest.approx(plain)
    assert plain == pytest.approx(mls.analyze(ORDERS, metrics="y", **options).drop("metric").row(0))


def test_a_zero_denominator_gives_a_note_and_spares_other_metrics(surface):
    frame = ORDERS.with_columns(orders=pl.col("orders") * (pl.col("arm") == "control"))
    options = {"metrics": ["y"], "covariates": ["x1"], **RATIO}
    plain, ratio = surface.analyze(frame, **options).rows(named=True)
    assert plain["p_value"] is not None
    assert [ratio[name] for name in ("effect", "p_value", "lift", "ci_lower")] == [None] * 4
    assert "denominator of zero" in ratio["notes"]
    with pytest.raises(mls.InputError, match=r"order value has .* a denominator of zero"):
        surface.randomization_test(frame, **options)


def test_a_control_of_zeros_has_no_lift():
    frame = ORDERS.with_columns(spend=pl.col("spend") * (pl.col("arm") != "control"))
    row = mls.analyze(frame, **RATIO).row(0, named=True)
    assert (row["lift"], row["lift_ci_upper"], row["effect"] > 5) == (None, None, True)


def test_the_test_of_a_ratio_permutes_both_columns(surface):
    frame = ORDERS.filter(pl.col("block") < 4)
    spend, orders = frame["spend"].to_numpy(), frame["orders"].to_numpy()
    expected = brute_force_test(frame, spend - orders * spend.sum() / orders.sum())
    assert surface.randomization_test(frame, **RATIO)["p_value"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ratios": ["spend", "orders"]}, "ratios must map each name"),
        ({"ratios": {"r": ["spend"]}}, "The ratio r must list two columns"),
        ({"ratios": {"y": ["spend", "orders"]}, "metrics": ["y"]}, "both a metric and a ratio"),
        ({"covariates": ["orders"]}, "orders is a metric or another outcome"),
        ({"received": "x1"}, "not defined for a ratio"),
        ({"cap": 99}, "cap must be a quantile"),
    ],
)
def test_bad_arguments(surface, options, message):
    with pytest.raises(mls.InputError, match=message):
        surface.analyze(ORDERS, **RATIO | options)


def test_attrition_compares_the_observed_and_bounds_the_effect(surface):
    row = surface.analyze(SURVEY, **ATTRITION).row(0, named=True)
    treated, control = (SURVEY.filter(arm=arm)["y"] for arm in ("treatment", "control"))
    rates = [arm.is_not_null().mean() for arm in (treated, control)]
    assert row["effect"] == pytest.approx(treated.mean() - control.mean())
    assert (row["n"], row["control_response_rate"]) == (60, pytest.approx(rates[1]))
    assert row["response_difference"] == pytest.approx(rates[0] - rates[1])
    assert row["response_p_value"] < 0.01
    assert "the Lee bounds" in row["notes"]

    # With 80 copies of each unit, the number to keep is whole.
    copies, kept = np.sort(treated.drop_nulls().to_numpy().repeat(80)), 60 * control.count()
    bounds = np.array([copies[:kept].mean(), copies[-kept:].mean()]) - control.mean()
    assert (row["lee_lower"], row["lee_upper"]) == pytest.approx(tuple(bounds))
    swapped = surface.analyze(SURVEY, control="treatment", **ATTRITION)
    assert swapped["lee_upper", "lee_lower"].row(0) == pytest.approx(tuple(-bounds))


def test_under_attrition_each_metric_is_adjusted_on_its_own_units():
    options = {"covariates": ["x1"], "method": "lin"}
    both = mls.analyze(SURVEY, **ATTRITION | options | {"metrics": ["y", "x2"]})
    for effect, frame, metric in zip(both["effect"], [SURVEY, SURVEY], ["y", "x2"], strict=True):
        alone = mls.analyze(frame.drop_nulls(metric), unit="id", metrics=metric, **options)
        assert effect == pytest.approx(alone["effect"].item(), abs=0.01)


def test_a_cap_is_one_quantile_of_all_arms(surface):
    frame = experiment([(2, 2)] * 25).with_columns(y=pl.col("y").exp(), rare=pl.col("id") < 3)
    cap = frame["y"].sort()[92]
    options = {"unit": "id", "metrics": ["y", "rare"]}
    capped = frame.with_columns(pl.col("y").clip(upper_bound=cap))
    result = surface.analyze(frame, cap=0.93, **options)
    assert result["capped_at"].to_list() == [cap, None]
    assert "Not capped" in result["notes"][1]
    for name in ("effect", "ci_upper"):
        assert result[name].to_list() == pytest.approx(
            mls.analyze(capped, **options)[name].to_list()
        )
    tested = surface.randomization_test(frame, cap=0.93, draws=19, **options)
    assert tested["effect"].to_list() == pytest.approx(result["effect"].to_list())


def test_refunds_do_not_let_the_cap_erase_a_rare_metric():
    spend = np.zeros(400)
    spend[:5] = [-20, -20, 30, 50, 70]
    frame = experiment([(2, 2)] * 100).with_columns(
        spend=spend, often=np.arange(400).clip(390) - 390
    )
    rare, often = mls.analyze(frame, unit="id", metrics=["spend", "often"], cap=0.98).rows(
        named=True
    )
    assert (rare["capped_at"], often["capped_at"]) == (None, 1)
    assert "The cap lowers 88.9% of the nonzero values." in often["notes"]


def test_a_capped_unit_keeps_its_own_ratio(surface):
    frame = ORDERS.with_columns(pl.col("spend", "orders") * (pl.col("id") % 4 == 0))
    buyers = frame.filter(pl.col("orders") > 0)["spend", "orders"].to_numpy()
    caps = np.quantile(buyers, 0.9, axis=0, method="inverted_cdf")
    excess = pl.max_horizontal(1, pl.col("spend") / caps[0], pl.col("orders") / caps[1])
    expected = mls.analyze(frame.with_columns(pl.col("spend", "orders") / excess), **RATIO)
    result = surface.analyze(frame, cap=0.9, **RATIO)
    assert result["capped_at", "denominator_capped_at"].row(0) == tuple(caps)
    assert result["effect", "ci_upper"].row(0) == pytest.approx(
        expected["effect", "ci_upper"].row(0)
    )


@pytest.mark.parametrize("control", [0, 1])
def test_the_lee_bounds_errors_match_their_spread_over_experiments(control):
    """The treatment keeps the worst third from dropping out, so the lower bound is far too low."""
    random, z = np.random.RandomState(0), np.arange(600) % 2
    y = random.normal(size=(150, 600))
    observed = np.where((y > -0.43) | (z == 1) & (y > -1.5), y + z, np.nan)
    columns = {f"y{run}": pl.Series(values).fill_nan(None) for run, values in enumerate(observed)}
    frame = pl.DataFrame({"id": range(600), "arm": z, **columns})
    options = {"block": None, "missing": "attrition", "estimand": "sample", "control": control}
    result = mls.analyze(frame, unit="id", metrics=list(columns), **options)
    truth = 1 - 2 * control
    assert result.select(pl.lit(truth).is_between("ci_lower", "ci_upper").mean()).item() < 0.1
    assert (
        result.select(pl.lit(truth).is_between("lee_ci_lower", "lee_ci_upper").mean()).item() > 0.94
    )
    for side in ("lower", "upper"):
        margin = (result[f"lee_ci_{side}"] - result[f"lee_{side}"]).abs().mean()
        assert margin / 1.97 == pytest.approx(result[f"lee_{side}"].std(), rel=0.15)


def test_a_few_shared_nulls_are_not_taken_for_a_join():
    frame = ORDERS.with_columns(
        y=pl.when(pl.col("id") > 0).then("y"), x1=pl.when(pl.col("id") % 3 > 0).then("x1")
    )
    result = mls.analyze(frame, unit="id", metrics="y", covariates="x1", missing="zero")
    assert result["method"].item() == "cuped"
