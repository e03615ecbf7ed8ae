"""Every operation on every engine, against the same call on a frame."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from oracles import experiment, keys
from polars.testing import assert_frame_equal
from servers import create_table

import mlstrat_sql as mls

RANDOM = np.random.RandomState(0)
COHORT = pl.DataFrame(
    {
        "id": 2**62 + RANDOM.permutation(3001),
        "name": [f"Üser '{i}\\" for i in range(3001)],
        "whole": RANDOM.permutation(3001) * 1e9,
        "score": RANDOM.normal(size=3001).round(1),
        "region": [None, *RANDOM.choice(["a", "B", "b", "é"], 2995), *"vwxyz"],
        "school": RANDOM.randint(0, 203, 3001),
    }
)
RESULTS = experiment([(2, 2)] * 20 + [(1, 1), (1, 2), (3, 1), (9, 12)]).with_columns(
    bought=pl.col("y") > 10,
    spend=pl.when(pl.col("y") > 9).then(pl.col("y").cast(pl.Decimal(9, 2))),
    x3=pl.when(pl.col("id") % 7 > 0).then(pl.col("x1").exp().cast(pl.Float32)),
    same=0.1,
    saw=pl.col("id") % 3 > 0,
    took=pl.col("id") % 5 < 2 + (pl.col("arm") != "control"),
    household=pl.format("{} {}", "block", "arm"),
)


def fetch(warehouse, table):
    rows = warehouse.sql(f"select * from {warehouse.engine.relation(table)} as t")
    return rows.with_columns(pl.col(pl.Datetime(time_zone="*")).dt.convert_time_zone("UTC"))


@pytest.mark.parametrize(
    "design",
    [
        {"unit": "id"},
        {"unit": "name", "within": "region", "arms": {"it's": 9, "${a}\\": 1}},
        {"unit": "id", "cluster": "school", "n_blocks": 7, "arms": ["a", "b", "c"]},
        {"unit": "whole", "score": None},
    ],
)
def test_assignments_are_identical(any_warehouse, design):
    cohort = COHORT if "score" not in design else COHORT.drop("score")
    plan = mls.assign(create_table(any_warehouse, "cohort", cohort), seed="sé'ed\\", **design)
    expected = mls.assign(cohort, seed="sé'ed\\", **design)
    assert_frame_equal(fetch(any_warehouse, plan).sort("id"), expected.sort("id"), check_exact=True)


@pytest.mark.parametrize(
    "options",
    [
        {"metrics": ["y", "bought", "same"]},
        {"metrics": "y", "score": "score", "estimand": "sample"},
        {
            "metrics": ["y", "spend"],
            "score": "score",
            "covariates": {"y": ["x1", "same", "x3"], "spend": "x2"},
            "missing": "zero",
        },
        {"metrics": "y", "block": None, "cluster": "household", "covariates": "x1"},
        {
            "metrics": "spend",
            "missing": "attrition",
            "received": "took",
            "method": "lin",
            "covariates": "x1",
            "cap": 0.9,
        },
        {
            "ratios": {"r": ["y", "x3"]},
            "missing": "zero",
            "exposed": "saw",
            "by": "took",
            "score": "score",
            "score_quantiles": 3,
            "correction": "holm",
            "anytime": True,
        },
    ],
)
def test_estimates_agree(any_warehouse, options):
    result = mls.analyze(create_table(any_warehouse, "results", RESULTS), unit="id", **options)
    expected = mls.analyze(RESULTS, unit="id", **options)
    assert_frame_equal(result, expected, rel_tol=1e-9, abs_tol=1e-14)


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (experiment([(2, 2)] * 3 + [(1, 2)]), {"covariates": "x1", "score": "score"}),
        (
            RESULTS.filter(pl.col("block") < 3),
            {"ratios": {"r": ["y", "x3"]}, "missing": "attrition", "correction": "westfall_young"},
        ),
        # More draws than PostgreSQL sums in one run.
        (RESULTS, {"metrics": ["y", "x1"], "draws": 5200, "alternative": "greater"}),
        (experiment([(1100, 1000)], effect=0.05), {}),
    ],
    ids=["exact", "stepped down", "drawn", "approximate"],
)
def test_randomization_tests_agree_with_plain_sql_on_duckdb(
    any_warehouse, plain_sql, frame, options
):
    table = create_table(any_warehouse, "results", frame)
    arguments = {"unit": "id", "metrics": "y"} | options
    if any_warehouse.engine.dialect == "duckdb":
        expected = mls.randomization_test(frame, **arguments)  # DuckDB draws in the kernel.
    else:
        expected = plain_sql.randomization_test(frame, **arguments)
    assert_frame_equal(mls.randomization_test(table, **arguments), expected, rel_tol=1e-9)


@pytest.mark.codegen
def test_fit_and_scores_are_the_same(any_warehouse):
    history = RESULTS.select(
        "id",
        "y",
        "x3",
        "spend",
        "bought",
        kind=pl.when(pl.col("id") % 5 > 0).then("arm"),
        count=pl.when(pl.col("id") % 3 > 0).then(pl.col("block")),
        day=pl.lit(date(2020, 1, 1)) + pl.duration(days="block"),
        moment=pl.lit(datetime(2020, 1, 1, tzinfo=UTC)) + pl.duration(minutes="id"),
    )
    table = create_table(any_warehouse, "history", history)
    model = mls.fit(table, unit="id", outcome="y", learner="forest")
    assert model.to_bytes() == mls.fit(history, unit="id", outcome="y", learner="forest").to_bytes()
    plan = fetch(any_warehouse, mls.assign(table, unit="id", seed=1, score=model))
    assert_frame_equal(
        plan.sort("id"),
        mls.assign(history, unit="id", seed=1, score=model).sort("id"),
        check_exact=True,
    )
    with pytest.raises(mls.InputError, match=r"^count held numbers .* refit the model\.$"):
        mls.assign(table.mutate(count=table.kind), unit="id", seed=1, score=model)


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (RESULTS.clear(), {}),
        (RESULTS.with_columns(pl.col("id") // 2), {}),
        (RESULTS.with_columns(pl.col("id") / 2), {}),
        (RESULTS.with_columns(y=float("nan")), {}),
        (RESULTS, {"metrics": "household"}),
        (RESULTS.with_columns(y=date(2020, 1, 1)), {}),
        (RESULTS, {"control": 'the "usual"'}),
        (RESULTS.with_columns(cluster=pl.lit(None, int)), {}),
        (RESULTS.filter((pl.col("block") != 3) | (pl.col("arm") == "control")), {}),
    ],
)
@pytest.mark.codegen
def test_refusals_have_the_same_words(any_warehouse, frame, options):
    arguments = {"unit": "id", "metrics": "y"} | options
    with pytest.raises(mls.InputError) as on_frame:
        mls.analyze(frame, **arguments)
    with pytest.raises(mls.InputError, match=f"^{re.escape(str(on_frame.value))}$"):
        mls.analyze(create_table(any_warehouse, "results", frame), **arguments)


def test_a_large_pretest_is_sampled_alike(any_warehouse, monkeypatch):
    history = COHORT.select("id", "school", y="score")
    arguments = {"unit": "id", "outcome": "y", "learner": "ols"}
    whole = mls.fit(history, **arguments)
    monkeypatch.setattr("mlstrat_sql.operations.pretest.MAX_ROWS", 500)
    sampled = mls.fit(create_table(any_warehouse, "history", history), **arguments)
    drawn = [keys("0:sample", unit)[0] < 2**60 * 500 / 3001 for unit in history["id"]]
    assert 400 < sum(drawn) < 600
    monkeypatch.undo()
    assert (
        sampled.to_bytes()
        == mls.fit(history.filter(drawn), **arguments).to_bytes()
        != whole.to_bytes()
    )


def test_unsigned_ids_and_long_decimals_keep_their_arms(any_warehouse):
    scores = pl.Series(
        [Decimal(int(n)) / 7 for n in RANDOM.randint(1, 10**6, 200)], dtype=pl.Decimal(38, 18)
    )
    cohort = pl.DataFrame(
        {"id": pl.Series(list(range(2**64 - 200, 2**64)), dtype=pl.UInt64), "baseline": scores}
    )
    arguments = {"unit": "id", "seed": 1, "score": "baseline"}
    plan = fetch(
        any_warehouse, mls.assign(create_table(any_warehouse, "cohort", cohort), **arguments)
    ).sort("id")
    assert plan["score"].to_list() == [float(score) for score in scores]
    assert plan["arm"].equals(mls.assign(cohort, **arguments)["arm"])


def test_a_taken_name_is_refused(any_warehouse):
    with pytest.raises(mls.InputError, match="already has a column named arm"):
        mls.assign(create_table(any_warehouse, "results", RESULTS), unit="id", seed=1)


@pytest.mark.codegen
def test_a_latecomers_covariates_do_not_reach_its_cluster(any_warehouse):
    founders = RESULTS.select("id", "block", "arm", "y", "x1", "score", school="id", wave=2)
    late = founders.with_columns(id=pl.col("id") + 1000, wave=10)
    affected = late.with_columns(pl.col("x1", "score") + 5 * (pl.col("arm") == "treatment"))
    table = create_table(any_warehouse, "results", pl.concat([founders, affected]))
    study = {
        "unit": "id",
        "metrics": "y",
        "cluster": "school",
        "score": "score",
        "covariates": "x1",
    }
    expected = mls.analyze(pl.concat([founders, late]).drop("wave"), **study)
    note = "Members of a later wave take the score and covariates of the first in their cluster."
    expected = expected.with_columns((pl.col("notes") + f" {note}").str.strip_chars())
    assert_frame_equal(mls.analyze(table, **study), expected, rel_tol=1e-9)
