"""Row order, the names of columns and blocks, and the number of threads change nothing."""

import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from properties.cases import (
    LAYOUTS,
    Case,
    assert_same,
    designs,
    examples,
    experiment,
    seeds,
    shuffled,
    studies,
)

import mlstrat_sql as mls
from mlstrat_sql.kernels import runtime


def reversed_names(columns):
    """New names, which sort the other way."""
    return {name: f"c{99 - place}_" for place, name in enumerate(sorted(columns))}


def rearranged(case, names):
    return case.on(shuffled(case.frame).select(reversed(case.frame.columns))).renamed(names)


@examples(15)
@given(designs())
def test_assign(case):
    expected, names = case.expected("assign"), reversed_names(case.frame.columns)
    plan = rearranged(case, names).run("assign").rename({new: old for old, new in names.items()})
    assert_frame_equal(plan[expected.columns].sort("id"), expected.sort("id"), check_exact=True)


def assert_invariant(operation, case):
    expected, names = case.expected(operation), reversed_names(case.frame.columns)
    relabelled = case.frame.with_columns(pl.format("b{}", pl.col("stratum") * 37 % 101))
    result = rearranged(case.on(relabelled), names).run(operation)
    as_before = pl.col(pl.String).str.replace_many(list(names.values()), list(names))
    assert_same(result.with_columns(as_before), expected)


@pytest.mark.parametrize("method", ["difference", "cuped", "lin"])
@examples(4)
@given(data=st.data())
def test_analyze(method, data):
    assert_invariant("analyze", data.draw(studies("analyze", method=method)))


@examples(4)
@given(studies("randomization_test"))
def test_randomization_test(case):
    assert_invariant("randomization_test", case)


@examples(3)
@given(studies("check"))
def test_check(case):
    assert_invariant("check", case)


@examples(6)
@given(seeds, st.sampled_from(["auto", "boosting", "lasso", "ridge", "ols"]))
def test_fit_and_predict(seed, learner):
    frame = experiment(np.random.RandomState(seed), LAYOUTS["pairs"])
    covariates = ["x1", "x2", "rank", "region", "saw"]
    case = Case(frame, {"unit": "id", "outcome": "y1", "covariates": covariates})
    case.arguments["learner"] = learner
    other = rearranged(case, reversed_names(frame.columns))
    with warnings.catch_warnings(action="ignore", category=mls.ModelWarning):
        model, other_model = case.run("fit"), other.run("fit")
    assert other_model.r2 == model.r2
    assert other_model.predict(other.frame).equals(model.predict(shuffled(frame)))


@pytest.mark.parametrize(
    ("operation", "options"),
    [
        ("analyze", {"covariates": ["x1", "x2"], "cap": 0.99, "received": "took"}),
        ("check", {"covariates": ["x2"]}),
    ],
)
def test_the_engines_threads(plain_sql, operation, options):
    # DuckDB gives a thread 122,880 rows at a time.
    frame = shuffled(experiment(np.random.RandomState(0), [(8, 8)] * 8000))
    roles = {"unit": "id", "metrics": "y1", "arm": "group", "block": "stratum", "score": "rank"}
    results = []
    for threads in (1, 3):
        plain_sql.connection.execute(f"SET threads = {threads}")
        results.append(Case(frame, roles | options).run(operation, plain_sql))
    assert_same(*results, tolerance=1e-9)


def test_the_kernels_threads(monkeypatch):
    frame = experiment(np.random.RandomState(0), [(2, 2)] * 600)
    results = []
    for cores in (1, 3):
        monkeypatch.setattr(runtime, "CORES", cores)
        plan = mls.assign(frame, unit="id", seed=1, score=None, match=["x1", "x2"])
        tested = mls.randomization_test(plan, unit="id", metrics="y1")
        results.append((plan, tested))
    assert_frame_equal(results[0][0], results[1][0], check_exact=True)
    assert_same(results[0][1], results[1][1], tolerance=1e-9)
