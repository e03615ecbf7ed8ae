import numpy as np
import polars as pl
import pytest
from oracles import Blocked, experiment, interval
from polars.testing import assert_frame_equal
from scipy import stats

import mlstrat_sql as mls

FOURS, PAIRS = [(2, 2)] * 30, [(1, 1)] * 40
UNEQUAL = [(2, 3), (4, 4), (7, 5), (3, 2), (20, 25)]
SMALL_MIXED = [(1, 1), (1, 2), (3, 1), (1, 1), (1, 4)] * 6


def analyze(surface, frame, **options):
    return surface.analyze(frame, unit="id", metrics="y", **options).row(0, named=True)


def assert_close(row, expected):
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-7)


def sample_df(design, y):
    large, small = (part.item() for part in design.variance_parts(y[:, None]))
    large_df, small_df = (design.sizes - 2)[~design.small].sum(), design.small.sum() - 1
    if not (large and small):
        return large_df if large else small_df
    return (large + small) ** 2 / (large**2 / large_df + small**2 / small_df)


@pytest.mark.parametrize(
    "sizes", [FOURS, PAIRS, PAIRS[:2], UNEQUAL, SMALL_MIXED, UNEQUAL + SMALL_MIXED]
)
def test_the_sample_estimand_for_any_mix_of_blocks(surface, sizes):
    frame = experiment(sizes)
    design, y = Blocked(frame), frame["y"].to_numpy()
    row = analyze(surface, frame, estimand="sample")
    assert_close(
        row, interval(design.effect(y), design.variance(y[:, None]).item(), sample_df(design, y))
    )
    assert (row["n"], row["n_control"]) == tuple(np.sum(sizes, axis=0))
    assert (row["blocks"], row["method"]) == (len(sizes), "difference")
    assert (row["notes"] == "") == (len(sizes) > 2)  # Two pairs cannot bound the lift.


@pytest.mark.parametrize("block", ["block", None])
def test_one_block_is_welchs_test(surface, block):
    frame = experiment([(12, 30)])
    welch = stats.ttest_ind(
        *(frame.filter(arm=a)["y"] for a in ("treatment", "control")), equal_var=False
    )
    row = analyze(surface, frame, block=block, estimand="sample", alpha=0.1)
    lower, upper = welch.confidence_interval(0.9)
    assert_close(
        row, {"p_value": welch.pvalue, "df": welch.df, "ci_lower": lower, "ci_upper": upper}
    )
    assert row["variance_ratio"] == pytest.approx(1)


def test_the_population_estimand_adds_the_spread_of_the_effect(surface):
    frame = experiment(FOURS, effect=2)
    design, y = Blocked(frame), frame["y"].to_numpy()
    assert design.heterogeneity(y) > 0
    variance = design.variance(y[:, None]).item() + design.heterogeneity(y)
    plain = y[design.treated].var(ddof=1) / 60 + y[~design.treated].var(ddof=1) / 60
    row = analyze(surface, frame)
    assert_close(
        row, interval(design.effect(y), variance, 60) | {"variance_ratio": variance / plain}
    )


def test_a_quiet_small_arm_borrows_the_other_arms_variance():
    frame = experiment([(10, 90)]).with_columns(
        y=pl.when(arm="treatment").then(pl.col("y") / 10).otherwise("y")
    )
    student = stats.ttest_ind(*(frame.filter(arm=a)["y"] for a in ("treatment", "control")))
    row = analyze(mls, frame)
    assert row["effect"] / row["std_error"] == pytest.approx(student.statistic)


def test_one_small_block_leaves_the_variance_of_the_large_ones_alone():
    frame = experiment([(300, 300), (200, 200), (1, 1)], effect=0)
    row, without = (analyze(mls, rows) for rows in (frame, frame.filter(pl.col("block") < 2)))
    assert row["std_error"] == pytest.approx(without["std_error"], rel=0.01)
    assert row["df"] > 500


@pytest.mark.parametrize("sizes", [FOURS, PAIRS, UNEQUAL, SMALL_MIXED, UNEQUAL + SMALL_MIXED])
@pytest.mark.parametrize("score", [None, "score"])
def test_cuped_and_the_score_step(surface, sizes, score):
    frame = experiment(sizes)
    design, y, x = Blocked(frame), frame["y"].to_numpy(), frame["x1", "x2"].to_numpy()
    if score:
        regressors = np.column_stack([frame["score"], design.treated, np.ones(len(y))])
        y = y - np.linalg.lstsq(regressors, y)[0][0] * regressors[:, 0]
    moments = design.variance(np.column_stack([x, y]))
    theta = np.linalg.solve(moments[:2, :2], moments[:2, 2])
    imbalance = design.effect(x) @ np.linalg.solve(moments[:2, :2], design.effect(x))
    df = (design.sizes - 2)[~design.small].sum() + max(design.small.sum() - 1, 0)
    variance = (moments[2, 2] - theta @ moments[:2, 2]) * (df + imbalance) / (df - 2)
    expected = interval(
        design.effect(y - x @ theta), variance, sample_df(design, y - x @ theta) * (df - 2) / df
    )
    row = analyze(surface, frame, covariates=["x1", "x2"], score=score, estimand="sample")
    assert_close(row, expected)
    assert row["method"] == "cuped"


def test_the_default_variance_of_cuped_comes_from_leave_one_out_residuals():
    frame = experiment(PAIRS).with_columns(pl.col("x1") ** 3)
    design = Blocked(frame)
    y, x = (design.differences(frame[name].to_numpy()) for name in ("y", "x1"))
    slope = np.polyfit(x, y, 1)[0]
    residuals = y - y.mean() - slope * (x - x.mean())
    leverage = (x - x.mean()) ** 2 / np.sum((x - x.mean()) ** 2)
    imbalance = x.mean() ** 2 / (x.var(ddof=1) / 40)
    variance = np.var(residuals / (1 - leverage), ddof=1) / 40 * (39 + imbalance) / (39 + 1)
    assert_close(
        analyze(mls, frame, covariates="x1"), interval(np.mean(y - slope * x), variance, 38)
    )


def test_with_very_unequal_shares_both_arms_fit_the_slope():
    frame = experiment([(20, 180)])
    regressors = np.column_stack([frame["arm"] == "treatment", frame["x1"], np.ones(200)])
    ancova = np.linalg.lstsq(regressors, frame["y"].to_numpy())[0][0]
    assert analyze(mls, frame, covariates="x1")["effect"] == pytest.approx(ancova)


@pytest.mark.parametrize("block", ["block", None])
@pytest.mark.parametrize("others", [[], ["x1"]])
def test_in_one_block_the_score_is_one_more_covariate(block, others):
    frame = experiment([(30, 35)])
    as_score = analyze(mls, frame, block=block, score="score", covariates=others)
    assert as_score == pytest.approx(analyze(mls, frame, covariates=[*others, "score"]))


def test_a_null_covariate_takes_the_pooled_mean(surface):
    frame = experiment(FOURS).with_columns(x1=pl.when(pl.col("id") % 5 > 0).then("x1"))
    filled = frame.with_columns(pl.col("x1").fill_null(strategy="mean"))
    assert analyze(surface, frame, covariates="x1") == pytest.approx(
        analyze(mls, filled, covariates="x1")
    )


def test_constant_and_collinear_covariates_are_left_out_and_named(surface):
    frame = experiment(FOURS).with_columns(
        same=0.1,
        by_block=pl.col("block") * 0.3,
        twice=2 * pl.col("x1") - 7,
        empty=pl.lit(None, float),
    )
    row = analyze(surface, frame, covariates=["same", "x1", "by_block", "twice", "empty", "x2"])
    assert row.pop("notes").endswith("collinear: same, by_block, twice, empty.")
    assert row | {"notes": ""} == pytest.approx(analyze(mls, frame, covariates=["x1", "x2"]))


def test_thirty_covariates_equal_least_squares(surface):
    frame = experiment([(200, 200)])
    x = np.random.RandomState(1).normal(size=(400, 30)).cumsum(axis=1)
    frame = frame.hstack(pl.DataFrame(x))
    regressors = np.column_stack([frame["arm"] == "treatment", x, np.ones(400)])
    row = analyze(surface, frame, covariates=[f"column_{i}" for i in range(30)])
    assert row["effect"] == pytest.approx(np.linalg.lstsq(regressors, frame["y"].to_numpy())[0][0])


def test_several_metrics_and_arms_equal_separate_calls(surface):
    frame = mls.assign(
        experiment(FOURS * 3).drop("block", "arm"), unit="id", seed=1, arms=["b", "control", "a"]
    )
    frame = frame.with_columns(bought=pl.col("y") > 10, x3=pl.col("x2").exp())
    covariates = {"y": ["x1", "x2"], "bought": "x2"}
    metrics = ["y", "x3", "bought"]
    together = surface.analyze(
        frame, unit="id", metrics=metrics, covariates=covariates, estimand="sample"
    )
    apart = [
        mls.analyze(
            frame.filter(pl.col("arm").is_in([arm, "control"])),
            unit="id",
            metrics=metric,
            covariates=covariates.get(metric, []),
            estimand="sample",
        )
        for metric in metrics
        for arm in "ab"
    ]
    assert_frame_equal(together, pl.concat(apart), rel_tol=1e-9)


@pytest.mark.parametrize("sizes", [[(50, 50)], [(400, 3600)]])
def test_one_metrics_covariates_do_not_change_anothers_result(sizes):
    frame = experiment(sizes)
    frame = frame.hstack(pl.DataFrame(np.random.RandomState(1).normal(size=(frame.height, 8))))
    both = mls.analyze(
        frame, unit="id", metrics=["y", "x2"], score="score", covariates={"x2": frame.columns[-8:]}
    )
    assert both.row(0, named=True) == pytest.approx(analyze(mls, frame, score="score"))


def test_a_sample_too_small_for_the_score_says_so():
    frame = experiment([(2, 2)] * 2)
    row = analyze(mls, frame, score="score")
    assert row["effect"] == pytest.approx(analyze(mls, frame)["effect"])
    assert "the score is not used" in row["notes"]


def test_blocks_with_different_shares_do_not_bias_the_effect():
    frame = experiment([(2, 18), (18, 2)]).with_columns(
        y=100.0 * pl.col("block") + (pl.col("arm") == "treatment") + pl.col("x2") / 100
    )
    assert analyze(mls, frame)["effect"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("sizes", [[(50, 50)], FOURS, PAIRS, [(2, 18)] * 10, UNEQUAL + SMALL_MIXED])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_limits_of_the_lift_are_where_the_scaled_control_is_just_rejected(surface, sizes, sign):
    frame = experiment(sizes, effect=1).with_columns(sign * (pl.col("y") - 7))
    row = analyze(surface, frame)
    design, y = Blocked(frame), frame["y"].to_numpy()
    control_mean = design.shares @ [y[control].mean() for _, control in design.cells]
    assert_close(row, {"control_mean": control_mean, "lift": design.effect(y) / control_mean})
    assert row["lift_ci_lower"] < row["lift"] < row["lift_ci_upper"]
    for limit in (row["lift_ci_lower"], row["lift_ci_upper"]):
        scaled = analyze(mls, frame.with_columns(y=np.where(design.treated, y, y * (1 + limit))))
        assert abs(scaled["effect"] / scaled["std_error"]) == pytest.approx(
            stats.t.isf(0.025, row["df"])
        )


def test_a_control_mean_that_may_be_zero_does_not_bound_the_lift(surface):
    frame = experiment([(50, 50)]).with_columns(y=pl.col("x2") + 5 * (pl.col("arm") == "treatment"))
    row = analyze(surface, frame)
    assert (row["lift_ci_lower"], row["lift_ci_upper"]) == (-np.inf, np.inf)
    assert "bound the lift" in row["notes"]


def test_a_control_mean_of_zero_has_no_lift(surface):
    row = analyze(
        surface, experiment(FOURS).with_columns(pl.col("y") * (pl.col("arm") != "control"))
    )
    assert (row["lift"], row["lift_ci_lower"], row["lift_ci_upper"]) == (None, None, None)
    assert row["p_value"] < 1e-6


@pytest.mark.parametrize("value", [0.0, 0.1, 1e9 + 0.1])
@pytest.mark.parametrize("sizes", [FOURS, UNEQUAL, SMALL_MIXED])
def test_rounding_error_is_not_an_effect(value, sizes):
    frame = experiment(sizes).with_columns(y=value)
    row = analyze(mls, frame, score="score", covariates="x1")
    assert (row["p_value"], row["std_error"], row["ci_lower"]) == (1, None, None)
    assert "does not vary" in row["notes"]


def test_a_single_treated_unit_gives_an_effect_without_an_error(surface):
    row = analyze(surface, experiment([(1, 5)]))
    assert row["effect"] is not None
    assert (row["std_error"], row["p_value"]) == (None, None)
    assert "randomization_test" in row["notes"]


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_units_of_measure_do_not_matter(scale, shift):
    frame, options = experiment(FOURS), {"score": "score", "covariates": ["x1", "x2"]}
    moved = analyze(mls, frame.with_columns(pl.col("y", "x1", "score") * scale + shift), **options)
    plain = analyze(mls, frame, **options)
    assert moved["effect"] == pytest.approx(plain["effect"] * scale, rel=1e-5, abs=0)
    assert moved["p_value"] == pytest.approx(plain["p_value"], rel=1e-4)


def test_missing_zero_keeps_every_unit(surface):
    frame = experiment(FOURS).with_columns(y=pl.when(pl.col("y") > 10).then("y"))
    assert analyze(surface, frame, missing="zero") == pytest.approx(
        analyze(mls, frame.fill_null(0))
    )


@pytest.mark.parametrize(
    ("dtype", "control"),
    [
        (pl.Int8, 0),
        (pl.Int8, "0"),
        (pl.String, 0),
        (pl.Float64, 0),
        (pl.Float64, 0.0),
        (pl.Boolean, False),
    ],
)
def test_the_control_is_compared_as_text(surface, dtype, control):
    frame = experiment(FOURS)
    coded = frame.with_columns((pl.col("arm") == "treatment").cast(pl.Int8).cast(dtype))
    row = analyze(surface, coded, control=control)
    assert row["arm"] == ("true" if dtype == pl.Boolean else "1")
    assert row["effect"] == pytest.approx(analyze(mls, frame)["effect"])


def test_the_method_difference_ignores_adjustment_and_says_so(surface):
    frame = experiment(FOURS)
    row = analyze(surface, frame, method="difference", score="score", covariates="x1")
    assert "ignores" in row["notes"]
    assert row | {"notes": ""} == pytest.approx(analyze(mls, frame))


def test_clusters_of_one_size_are_their_means(surface):
    schools = experiment(FOURS)
    pupils = pl.concat(
        schools.with_columns(pl.col("y", "x1") + offset, cluster="id", id=3 * pl.col("id") + offset)
        for offset in (-1, 0, 1)
    )
    row = analyze(surface, pupils, cluster="cluster", covariates="x1", score="score")
    assert (row["n"], row["n_control"]) == (180, 180)
    assert row | {"n": 60, "n_control": 60} == pytest.approx(
        analyze(mls, schools, covariates="x1", score="score")
    )


@pytest.mark.parametrize("shift", [0, 1e9])
def test_a_skewed_metric_s_interval_is_stretched(shift):
    frame = experiment([(2, 2)] * 50).with_columns(y=(pl.col("y") / 2 - 5).exp() + shift)
    row = mls.analyze(frame, unit="id", metrics="y").row(0, named=True)
    skewness = frame.select((pl.col("y") - pl.col("y").mean().over("arm")).skew()).item()
    stretch = min(4 * (skewness**2 - 1), 20) / 100
    plain = interval(row["effect"], row["std_error"] ** 2, row["df"])
    assert stretch > 0.1
    assert row["p_value"] == pytest.approx(plain["p_value"])
    assert row["ci_upper"] - row["effect"] == pytest.approx(
        (1 + stretch) * (plain["ci_upper"] - row["effect"]), rel=1e-5
    )
    for factor in (0.99, 1.01):
        edge = mls.analyze(frame, unit="id", metrics="y", alpha=factor * row["p_value"])
        assert (edge["ci_lower"].item() > 0) == (factor > 1)


@pytest.mark.parametrize("adjustment", [{"covariates": "x"}, {"score": "x"}])
@pytest.mark.parametrize("missing", ["error", "attrition"])
def test_an_unblocked_arm_of_one_unit_has_its_plain_difference(adjustment, missing):
    rows = pl.select(id=pl.int_range(60), arm=pl.Series(["new"] + ["control"] * 59))
    rows = rows.with_columns(x=pl.col("id").sin(), y=pl.col("id") % 7)
    study = {"unit": "id", "metrics": "y", "block": None, "missing": missing}
    row = mls.analyze(rows, **study, **adjustment).row(0, named=True)
    assert row["effect"] == pytest.approx(rows["y"][0] - rows["y"][1:].mean())
    assert row["method"] == "difference"
    assert row["notes"].endswith("Too few units to adjust.")


def test_a_note_says_when_later_members_lose_their_covariates():
    rows = pl.select(id=pl.int_range(160)).with_columns(
        school=pl.col("id") // 2,
        arm=pl.col("id") // 2 % 2,
        x=pl.col("id").sin(),
        y=pl.col("id") % 7,
    )
    study = {"unit": "id", "metrics": "y", "control": 0, "block": None, "cluster": "school"}
    notes = [
        mls.analyze(rows.with_columns(wave=wave), **study, covariates="x")["notes"].item()
        for wave in (pl.col("school") // 40, pl.col("id") % 2)
    ]
    assert ["Members of a later wave" in note for note in notes] == [False, True]
