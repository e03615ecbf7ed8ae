"""Whatever assign produces, the analysis takes without dropping a unit."""

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from properties.cases import designs, examples

import mlstrat_sql as mls


def results_of(case):
    """The plan with an outcome on which each arm adds its number, and the analysis's arguments."""
    plan, arms = case.expected("assign"), list(case.arguments["arms"])
    assert sorted(plan["id"]) == sorted(case.frame["id"])
    cluster = case.arguments.get("cluster")
    weights = list(case.arguments["arms"].values())
    if plan[cluster or "id"].n_unique() < sum(weights) // np.gcd.reduce(weights):
        assume(plan["arm"].n_unique() == len(arms))  # Less than one cycle may miss an arm.
    effect = pl.col("arm").replace_strict(arms, range(len(arms)))
    results = plan.with_columns(exact=effect, noisy=effect + pl.col("x1"))
    return results, {"unit": "id", "metrics": ["exact", "noisy"], "cluster": cluster}


def true_effects(case):
    return pytest.approx({arm: n for n, arm in enumerate(case.arguments["arms"]) if n})


@examples(20)
@given(designs())
def test_analyze(case):
    results, arguments = results_of(case)
    rows = mls.analyze(results, **arguments).filter(metric="exact")
    counts = dict(rows["arm", "n"].rows()) | {"control": rows["n_control"][0]}
    assert counts == dict(results["arm"].value_counts().rows())
    assert set(rows["blocks"]) == {results["block"].n_unique()}
    assert dict(rows["arm", "effect"].rows()) == true_effects(case)


@examples(12)
@given(designs())
def test_analyze_with_the_score(case):
    results, arguments = results_of(case)
    rows = mls.analyze(results, **arguments, score="rank").filter(metric="exact")
    assert dict(rows["arm", "effect"].rows()) == true_effects(case)


@examples(4)
@given(designs())
def test_randomization_test_and_check(case):
    results, arguments = results_of(case)
    rows = mls.randomization_test(results, **arguments, draws=99)
    assert rows["p_value"].is_between(0, 1, closed="right").all()
    assert dict(rows.filter(metric="exact")["arm", "effect"].rows()) == true_effects(case)
    assert mls.check(results, **arguments).filter(status="fail").rows() == []
