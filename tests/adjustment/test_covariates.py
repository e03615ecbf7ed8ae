"""Covariates of every kind, and input that must be refused."""

import re
from datetime import date

import polars as pl
import pytest
from learned_oracles import METHODS, names, trial
from polars.testing import assert_frame_equal
from servers import create_table

import mlstrat_sql as mls
from mlstrat_sql.adjustment import methods
from mlstrat_sql.adjustment.indicators import with_numeric_covariates
from mlstrat_sql.operations.randomization_test import prepared_rows
from mlstrat_sql.tables import open_table

REGIONS = {0: "north", 1: "North", 2: "it's \\ ${x}", 3: None}
FRAME = (
    trial(600)
    .with_columns(
        region=(pl.col("id") % 5).replace_strict(REGIONS, default="north"),
        joined=date(2024, 1, 1) + pl.duration(days=pl.col("id") % 97),
        gappy=pl.when(pl.col("id") % 7 > 0).then("x1"),
        same=0.1,
        twin=1 - 3 * pl.col("x2"),
        total=pl.col("x0") + pl.col("x2"),
        nothing=pl.lit(None, pl.Float64),
        email=pl.format("{}@example.com", "id"),
    )
    .with_columns(y=pl.col("y") + 4 * (pl.col("id") % 5 == 1) + pl.col("id") % 97 / 10)
)
MESSY = ["x0", "x2", "region", "joined", "gappy", "same", "twin", "total", "nothing", "email"]
STUDY = {"unit": "id", "metrics": "y"}


def by_hand(frame):
    regions = {f"r{i}": pl.col("region") == REGIONS[i] for i in (1, 2)}
    return frame.with_columns(**regions, days=pl.col("joined").cast(int)), [*regions, "days"]


@pytest.mark.parametrize("options", METHODS, ids=lambda options: options["method"])
def test_learned_methods_take_any_covariates(options):
    result = mls.analyze(FRAME, **STUDY, covariates=MESSY, **options)
    frame, numbers = by_hand(FRAME)
    best = mls.analyze(frame, **STUDY, covariates=["x0", "x2", "gappy", *numbers])
    assert result["effect"].item() == pytest.approx(best["effect"].item(), abs=0.05)
    assert result["std_error"].item() == pytest.approx(best["std_error"].item(), rel=0.06)
    assert "never repeats: same, nothing, email." in result["notes"].item()
    assert options["method"] == "mlrate" or "another covariate: twin." in result["notes"].item()


@pytest.mark.parametrize("options", METHODS[2:], ids=lambda options: options["method"])
def test_only_constants_leave_the_plain_difference(options):
    result = mls.analyze(FRAME, **STUDY, covariates="same", **options)
    columns = ["effect", "ci_lower", "ci_upper"]
    assert_frame_equal(result[columns], mls.analyze(FRAME, **STUDY)[columns])


@pytest.mark.parametrize(
    ("operation", "options"),
    [
        (mls.analyze, {}),
        (mls.analyze, {"method": "lin", "block": None}),
        (mls.randomization_test, {"draws": 199}),
    ],
)
def test_sql_methods_take_text_and_dates_as_numbers(operation, options):
    frame, numbers = by_hand(FRAME)
    expected = operation(frame, **STUDY, covariates=["x1", *numbers], **options)
    covariates = {"y": ["x1", "region", "joined"]}
    assert_frame_equal(operation(FRAME.lazy(), **STUDY, covariates=covariates, **options), expected)


def test_sql_methods_name_the_texts_that_they_pool_or_leave_out():
    frame = trial(1000).with_columns(
        town=pl.format("t{}", pl.col("id") % 50), planet=pl.lit("earth"), copy="arm"
    )
    result = mls.analyze(frame, **STUDY, covariates=["x1", "town", "planet", "copy"])
    assert re.search(r"collinear: copy = \w+, planet\..* as one: town\.", result["notes"].item())
    assert result["df"].item() == pytest.approx(500 - 28)


def test_the_draws_of_a_chart_take_text_too():
    frame, numbers = by_hand(FRAME)
    study = STUDY | {"arm": "arm", "control": "control", "block": "block", "missing": "error"}
    study |= dict.fromkeys(["score", "cluster", "cap"]) | {"metrics": ["y"]}
    prepared, expected = (
        with_numeric_covariates(
            prepared_rows, open_table(frame), frame.columns, study | {"covariates": covariates}
        )
        for covariates in (["region", "joined"], numbers)
    )
    assert_frame_equal(prepared, expected, abs_tol=1e-6)


def test_plain_sql_still_refuses_text(plain_sql):
    with pytest.raises(Exception, match="region is text"):
        plain_sql.analyze(FRAME, **STUDY, covariates="region")


def spoil(name, value):
    return pl.when(pl.col("id") == 7).then(value).otherwise(name).alias(name)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ([spoil("y", None)], {}, "y is NULL in 1 of 600"),
        ([spoil("id", 8)], {}, "id repeats"),
        ([spoil("x5", float("nan"))], {}, "x5 is NaN"),
        ([spoil("score", None)], {"score": "score"}, "score is NULL"),
        ([pl.col("y").cast(str)], {"missing": "zero"}, "y is text"),
        ([pl.duration(days="id").alias("x5")], {}, "x5 is text, or another type"),
        ([pl.col("block").alias("cluster")], {}, "the cluster argument is not set"),
        ([spoil("y", None), spoil("x5", None)], {"missing": "zero"}, "x5 is NULL wherever y"),
        (
            [pl.when(pl.col("region").is_not_null()).then("y").alias("y")],
            {"missing": "attrition", "covariates": ["x1", "region"]},
            "region is NULL wherever y",
        ),
        ([], {"control": "placebo"}, "No row has the control"),
        ([], {"covariates": ["x1", "y"]}, "y is a metric"),
        ([], {"covariates": ["x1", "x1"]}, "lists x1 twice"),
        ([], {"covariates": {"x2": "x1"}}, "not among the metrics"),
        ([], {"alpha": 0.95}, "alpha must be"),
    ],
)
def test_bad_input_gets_the_sql_message_before_any_fit(change, options, message, monkeypatch):
    monkeypatch.setattr(methods, "predict_linearly", lambda *_, **__: pytest.fail("It fitted."))
    messages = []
    for method in ("cuped", "cross_estimation"):
        study = STUDY | {"covariates": names(6), "method": method} | options
        with pytest.raises(mls.InputError, match=message) as refusal:
            mls.analyze(FRAME.with_columns(change), **study)
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]


def test_sparse_covariates_do_not_hide_a_joined_one():
    sparse = {f"a{i}": pl.when(pl.col("id") % 9 == 0).then(pl.col("x3") + i) for i in range(40)}
    frame = FRAME.with_columns(spoil("y", None), spoil("x5", None), **sparse)
    study = STUDY | {"method": "cross_estimation", "missing": "zero"}
    assert mls.analyze(frame, **study, covariates=list(sparse))["n"].item() == 300
    with pytest.raises(mls.InputError, match="x5 is NULL wherever y is"):
        mls.analyze(frame, **study, covariates=[*sparse, "x5"])


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME, {"method": "lasso", "covariates": []}, "nothing to adjust for"),
        (FRAME, {"method": "lasso", "learner": "ridge"}, "learner is for"),
        (FRAME, {"learner": "forest"}, "learner must be one of lasso, ridge, elastic_net"),
        (FRAME, {"method": "mlrate", "learner": "forrest"}, "Did you mean forest"),
        (trial(16), {"method": "mlrate"}, "10 units in each arm, and control has 8. Use diff"),
        (
            FRAME.with_columns(y=pl.when(pl.col("block") < 4).then("y")),
            {"missing": "attrition"},
            "10 units with a known y in each arm",
        ),
        (
            FRAME.with_columns(y=pl.when(pl.col("block") % 5 < 2).then("y")),
            {"missing": "attrition"},
            "needs each arm in 3 folds",
        ),
    ],
)
def test_what_a_learned_method_cannot_do_is_refused(frame, options, message):
    with pytest.raises(mls.InputError, match=message):
        mls.analyze(
            frame, **STUDY | {"covariates": names(6), "method": "cross_estimation"} | options
        )


def test_engines_agree_with_a_frame(any_warehouse):
    frame = FRAME.with_columns(
        pl.col("x2").cast(pl.Decimal(12, 6)),
        block=pl.format("B{}", "block"),
        household=pl.format("{} {}", "block", "arm"),
        wave=(pl.col("id") % 4 == 0).cast(int),
    ).drop("twin")
    table = create_table(any_warehouse, "results", frame.reverse())
    covariates = ["x2", "region", "joined", "gappy", "same"]
    calls = [
        {"method": "cross_estimation", "score": "score"},
        {"method": "lasso", "score": "score", "cluster": "household"},
        {"method": "lasso_ols", "cap": 0.99, "ratios": {"r": ["y", "id"]}},
        {"method": "mlrate", "learner": "ridge", "block": None},
        {"method": "cuped"},
    ]
    if any_warehouse.engine.dialect == "spark":  # Each call takes it many seconds.
        del calls[1:]
    for options in calls:
        result, expected = (
            mls.analyze(each, **STUDY, covariates=covariates, **options) for each in (table, frame)
        )
        assert_frame_equal(result, expected, rel_tol=1e-7, check_dtypes=False)


def test_a_table_too_wide_for_postgres_to_encode(postgres_url):
    frame = trial(80, width=1100, score=None).with_columns((pl.col(names(1100)) > 0).cast(pl.Int16))
    study = STUDY | {"covariates": names(1100), "method": "cross_estimation"}
    with mls.connect(postgres_url) as warehouse:
        result = mls.analyze(create_table(warehouse, "wide", frame), **study)
    assert_frame_equal(result, mls.analyze(frame, **study))
