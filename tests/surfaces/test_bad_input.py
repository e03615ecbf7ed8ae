import re
from datetime import datetime

import duckdb
import numpy as np
import polars as pl
import pytest
from oracles import experiment

import mlstrat_sql as mls

RESULTS = experiment([(2, 2)] * 10).with_columns(id=pl.int_range(40))
COHORT = RESULTS.select("id", "score", "x1")
NAN, INF = float("nan"), float("inf")


def spoil(column, value):
    """The row with id 7 gets a bad value."""
    return lambda frame: frame.with_columns(
        pl.when(id=7).then(pl.lit(value)).otherwise(column).alias(column)
    )


def change(**columns):
    return lambda frame: frame.with_columns(**columns)


def same(frame):
    return frame


EITHER = [
    (lambda frame: frame.clear(), {}, "The table has no rows"),
    (spoil("id", None), {}, "id is NULL in 1 of 40 rows. Give"),
    (spoil("id", 8), {}, "id repeats in 1 of 40 rows (for example 8). Aggregate"),
    (
        spoil("id", 7.5),
        {},
        "id is fractional, or too large for a float to hold exactly, in 1 of 40",
    ),
    (spoil("id", 2.0**60), {}, "too large for a float"),
    (spoil("id", NAN), {}, "id is fractional"),
    (
        spoil("score", None),
        {"score": "score"},
        "score is NULL in 1 of 40 rows (for example at id 7)",
    ),
    (spoil("score", NAN), {"score": "score"}, "score is NaN, infinite"),
    (spoil("score", -INF), {"score": "score"}, "score is NaN, infinite"),
    (change(score=pl.lit("12")), {"score": "score"}, "score is text"),
    (spoil("x1", None), {"cluster": "x1"}, "x1 is NULL in 1 of 40 rows"),
    (same, {"seed": 1.5}, "seed must be text or an integer"),
    (same, {"seed": None}, "seed must be text or an integer"),
    (same, {"unit": None}, "unit must be the name of one column"),
]
ASSIGN = [
    (change(Arm=1), {}, "already has a column named Arm"),
    (change(cluster=1), {}, "already has a column named cluster"),
    (same, {"score": "x1"}, "already has a column named score"),
    (
        change(id=pl.datetime(2020, 1, 1, 0, "id")),
        {},
        "id is not an integer, text, a UUID or a date",
    ),
    (
        change(c=pl.col("id") // 2),
        {"cluster": "c", "within": "x1"},
        "differ in x1 for 20 values of c",
    ),
    (
        same,
        {"arms": {"a": 9, "b": 1}, "block_size": 4},
        "block_size 4 cannot be split 9:1 between the arms. Use a multiple of 10.",
    ),
    (same, {"block_size": 2.5}, "block_size must be a whole number"),
    (same, {"block_size": "4); drop table rows; --"}, "block_size must be a whole number"),
    (same, {"block_size": 4, "n_blocks": 2}, "not both"),
    (same, {"n_blocks": 21}, "n_blocks is 21, but 40 units fill at most 20 blocks"),
    (same, {"arms": "a"}, "arms must name from 2 to 100 arms, not 1"),
    (same, {"arms": []}, "arms must name from 2 to 100 arms, not 0"),
    (same, {"arms": ["a", "a"]}, "arms lists a twice"),
    (
        same,
        {"arms": {"a": 0.9, "b": 0.1}},
        "Each weight must be a whole number from 1 to 10000, not 0.9",
    ),
    (same, {"weights": [1, 0]}, "Each weight must be a whole number"),
    (same, {"weights": [1, 2, 3]}, "one whole number for each of the 2 arms"),
]
READOUT = [
    (spoil("y", None), {}, "y is NULL in 1 of 40 rows (for example at id 7). If NULL means"),
    (spoil("y", NAN), {"missing": "zero"}, "y is NaN, infinite"),
    (spoil("y", INF), {}, "y is NaN, infinite"),
    (change(y=pl.col("id").cast(str)), {}, "y is text"),
    (change(y=pl.lit("many")), {}, "y is text"),
    (change(y=datetime(2020, 1, 1)), {}, "y is text, or another type"),
    (spoil("x1", INF), {"covariates": "x1"}, "x1 is NaN, infinite"),
    (change(x1=pl.duration(days="id")), {"covariates": "x1"}, "x1 is text, or another type"),
    (spoil("arm", None), {}, "arm is NULL in 1 of 40"),
    (spoil("block", None), {}, "block is NULL in 1 of 40"),
    (
        same,
        {"control": "placebo"},
        "No row has the control, placebo, in arm. Set control to one "
        "of its labels, such as control or treatment.",
    ),
    (change(arm=pl.lit("control")), {}, "arm holds only the control"),
    (
        lambda f: f.filter((pl.col("block") != 3) | (pl.col("arm") == "control")),
        {},
        "An arm is missing from 1 of 10 blocks (for example block 3)",
    ),
    (change(cluster="block"), {}, "the cluster argument is not set"),
    (change(c="block"), {"cluster": "c"}, "differ in arm or block for 10 values of c"),
    (
        lambda f: spoil("y", None)(spoil("x1", None)(f)),
        {"covariates": "x1", "missing": "zero"},
        "x1 is NULL wherever y is",
    ),
    (same, {"covariates": "y"}, "y is a metric"),
    (same, {"covariates": {"x2": ["x1"]}}, "x2, which is not among the metrics"),
    (same, {"metrics": []}, "metrics must name from 1"),
    (same, {"missing": "drop"}, "missing must be one of error, zero, attrition; not drop"),
    (same, {"alpha": 0.95}, "alpha must be a number"),
    (same, {"alpha": "0.05 or 1"}, "alpha must be a number"),
]
ANALYZE = [
    (same, {"method": "cuped"}, "nothing to adjust for"),
    (same, {"estimand": "all"}, "estimand must be one of"),
    (
        same,
        {"covariates": ["x1", "x2", "score"]},
        "3 need 30 degrees of freedom, and the design has 20",
    ),
]
TEST = [
    (same, {"draws": 0}, "draws must be a whole number"),
    (same, {"statistic": "rank"}, "statistic must be one of"),
    (change(z=pl.col("arm") == "control"), {"covariates": "z"}, "reproduce the arms exactly"),
]
CALLS = {
    "assign": (COHORT, {"unit": "id", "seed": 1}, EITHER + ASSIGN),
    "analyze": (RESULTS, {"unit": "id", "metrics": "y"}, EITHER + READOUT + ANALYZE),
    "randomization_test": (RESULTS, {"unit": "id", "metrics": "y"}, EITHER + READOUT + TEST),
}


@pytest.mark.parametrize(
    ("operation", "damage", "options", "message"),
    [
        pytest.param(operation, *case, id=f"{operation}-{case[2][:40]}")
        for operation, (_, _, cases) in CALLS.items()
        for case in cases
    ],
)
def test_python_and_sql_refuse_with_the_same_message(
    plain_sql, operation, damage, options, message
):
    frame, arguments = damage(CALLS[operation][0]), CALLS[operation][1] | options
    with pytest.raises(mls.InputError, match=re.escape(message)) as in_python:
        getattr(mls, operation)(frame, **arguments)
    for select in ("arm", "count(*)"):
        with pytest.raises(mls.InputError) as in_sql:
            plain_sql.run(operation, frame, select, **arguments)
        assert str(in_sql.value) == str(in_python.value)


@pytest.mark.parametrize("operation", CALLS)
@pytest.mark.parametrize("damage", [pl.DataFrame.clear, spoil("id", 8)])
def test_no_choice_of_column_escapes_the_guard(plain_sql, operation, damage):
    frame, arguments, _ = CALLS[operation]
    for column in [*plain_sql.run(operation, frame, **arguments).columns, "1"]:
        with pytest.raises(mls.InputError):
            plain_sql.run(operation, damage(frame), column, **arguments)


def test_a_missing_column_suggests_the_nearest(plain_sql):
    with pytest.raises(mls.InputError, match=r"no column scor\. Did you mean score\?"):
        mls.assign(COHORT, unit="id", seed=1, score="scor")
    with pytest.raises(mls.InputError, match=r"no column block\..*block=None"):
        mls.analyze(RESULTS.drop("block"), unit="id", metrics="y")
    with pytest.raises(duckdb.BinderException, match='column named "block"'):
        plain_sql.analyze(RESULTS.drop("block"), unit="id", metrics="y")


def test_columns_that_differ_only_in_case_are_not_confused():
    frame = RESULTS.with_columns(Y=-pl.col("y"))
    upper, lower = (mls.analyze(frame, unit="id", metrics=name)["effect"].item() for name in "Yy")
    assert upper == pytest.approx(-lower)
    with pytest.raises(mls.InputError, match="cannot tell the columns y and Y apart"):
        mls.analyze(frame, unit="id", metrics=["y", "Y"])


def test_limits_are_refused():
    wide = RESULTS.hstack(pl.DataFrame(np.eye(40)))
    with pytest.raises(mls.InputError, match="at most 30 covariates, not 40"):
        mls.analyze(wide, unit="id", metrics="y", covariates=wide.columns[-40:])
    with pytest.raises(mls.InputError, match="id has 400 labels, and the limit is 100 arms"):
        mls.analyze(experiment([(2, 2)] * 100), unit="id", metrics="y", arm="id", control=0)


@pytest.mark.parametrize(
    ("table", "message"), [([1, 2], "A list is not a table"), ("users", "no file users")]
)
def test_what_is_not_a_table(table, message):
    with pytest.raises(mls.InputError, match=message):
        mls.assign(table, unit="id", seed=1)
