"""What all four learned methods must handle. The true slopes leave noise of variance one."""

import polars as pl
import pytest
from learned_oracles import METHODS, names, trial
from polars.testing import assert_frame_equal

import mlstrat_sql as mls

STUDY = {"unit": "id", "metrics": "y", "covariates": names(6)}


@pytest.fixture(params=METHODS, ids=lambda options: options["method"])
def study(request):
    return STUDY | request.param


def assert_as_good_as(result, best):
    """`best` analysed the outcome less its true signal."""
    assert ((result["effect"] - best["effect"]).abs() < 0.6 * best["std_error"]).all()
    assert (result["std_error"] / best["std_error"]).is_between(0.95, 1.15).all()


def without_signal(frame):
    return frame.with_columns(y=pl.col("y") - pl.col("x0") - 2 * pl.col("x1") + pl.col("x2"))


@pytest.mark.parametrize(
    ("design", "options"),
    [
        ({"arms": ["control", "b", "it's"]}, {"score": "score"}),
        ({"block_size": 2}, {}),
        ({"cluster": "school"}, {"cluster": "cluster"}),
    ],
    ids=["three arms", "pairs", "clusters"],
)
def test_designs(study, design, options):
    frame = trial(1500, effect=3, **design)
    best = mls.analyze(
        without_signal(frame), unit="id", metrics="y", cluster=options.get("cluster")
    )
    assert_as_good_as(mls.analyze(frame, **study, **options), best)


def test_attrition_learns_from_the_observed(study):
    frame = trial(1500).with_columns(y=pl.when(pl.col("x1") + pl.col("x5") < 0.7).then("y"))
    best = mls.analyze(without_signal(frame), unit="id", metrics="y", missing="attrition")
    assert_as_good_as(mls.analyze(frame, **study, missing="attrition"), best)


def test_a_ratio_beside_a_metric_without_covariates(study):
    frame = trial(1500).with_columns(orders=5 + pl.col("x4").clip(-3, 3))
    best = without_signal(frame)
    frame, best = (
        each.with_columns(y=pl.col("y") + 30 * pl.col("orders")) for each in (frame, best)
    )
    options = {"metrics": "noise", "ratios": {"value": ["y", "orders"]}}
    result = mls.analyze(frame, **study | options | {"covariates": {"value": names(6)}})
    best = mls.analyze(best, unit="id", **options, covariates={"value": "x4"})
    assert_as_good_as(result, best)
    assert result["effect"][0] == pytest.approx(best["effect"][0])


def test_the_fit_sees_the_capped_outcome(study):
    frame = trial(400).with_columns(y=pl.when(pl.col("id") == 7).then(1e9).otherwise("y"))
    capped = frame.with_columns(pl.col("y").clip(upper_bound=frame["y"].sort()[395]))
    result, expected = mls.analyze(frame, **study, cap=0.99), mls.analyze(capped, **study)
    assert_frame_equal(result.drop("notes", "capped_at"), expected.drop("notes"))


def test_a_ratio_is_capped_for_the_fit_as_for_the_estimate():
    frame = trial(400).with_columns(orders=5 + pl.col("x4").clip(-3, 3))
    frame = frame.with_columns(
        pl.col("y", "orders") * pl.when(pl.col("id") == 7).then(1e6).otherwise(1)
    )
    excess = pl.max_horizontal(
        1, *(pl.col(name) / frame[name].sort()[395] for name in ("y", "orders"))
    )
    capped = frame.with_columns(pl.col("y", "orders") / excess)
    study = STUDY | {"metrics": [], "ratios": {"value": ["y", "orders"]}, "method": "lasso"}
    result, expected = mls.analyze(frame, **study, cap=0.99), mls.analyze(capped, **study)
    assert_frame_equal(result["effect", "std_error"], expected["effect", "std_error"])


def test_latecomers_supply_no_covariates(study):
    is_late = pl.col("id").rank().over("school") > 3
    frame = trial(1000, cluster="school").with_columns(
        wave=1 + is_late, x4=pl.when(pl.col("id") % 3 > 0).then("x4")
    )
    touched = frame.with_columns(pl.when(is_late).then("y").otherwise(x).alias(x) for x in names(6))
    assert_frame_equal(
        *(mls.analyze(each, **study, cluster="cluster") for each in (frame, touched))
    )


def test_segments_and_corrections_pass_through(study):
    frame = trial(1500).with_columns(side=pl.col("x5") > 0)
    options = {"by": "side", "correction": "holm"}
    best = mls.analyze(without_signal(frame), unit="id", metrics="y", **options)
    assert_as_good_as(mls.analyze(frame, **study, **options, score="score"), best)


def test_a_copy_of_the_arm_does_not_take_the_effect(study):
    frame = trial(403, effect=20).with_columns(treated=pl.col("arm") == "treatment")
    result = mls.analyze(frame, **study | {"covariates": [*names(6), "treated"]})
    assert result["effect"].item() == pytest.approx(20, abs=0.4)


@pytest.mark.parametrize("options", METHODS[2:], ids=lambda options: options["method"])
def test_fewer_blocks_than_folds(options):
    frame = trial(32, block_size=8).with_columns(y=pl.col("y") + 20 * pl.col("x1"))
    result = mls.analyze(frame, **STUDY, **options)
    assert result["n"].item() == 16
    assert abs(result["effect"].item() - 1) < 3 * result["std_error"].item() < 3


def test_a_metric_that_is_constant_in_each_arm(study):
    frame = trial(200).with_columns(y=0.1 + 0.2 * (pl.col("arm") == "treatment"))
    result = mls.analyze(frame, **study)
    assert result.select("effect", "std_error").row(0) == (pytest.approx(0.2), None)


def test_a_stored_experiment(study):
    frame = trial(300)
    with mls.connect() as warehouse:
        cohort = frame.select("id", "score", *names(6))
        stored = warehouse.design("test", cohort=cohort, unit="id", score="score", seed=0)
        result = stored.analyze(
            frame.select("id", "y"), **{k: study[k] for k in study.keys() - {"unit"}}
        )
    assert_frame_equal(
        result.drop("notes"), mls.analyze(frame, **study, score="score").drop("notes")
    )
