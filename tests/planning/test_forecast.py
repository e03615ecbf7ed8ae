"""The forecast against the query itself, on the same assigned units."""

import numpy as np
import polars as pl
import pytest
from promised_power import marks, people, revenue

import mlstrat_sql as mls
from mlstrat_sql.planning.forecast import Comparison

SCORE = {"score": "expected_spend"}


@pytest.mark.parametrize(
    ("units", "design", "covariates", "tolerance"),
    [
        (34, SCORE, [], 1e-6),
        (32, SCORE | {"block_size": 2}, [], 1e-6),
        (200, SCORE | {"weights": [9, 1]}, [], 1e-6),
        (200, SCORE | {"weights": [9, 1], "block_size": 10}, [], 1e-6),
        (200, {"score": None, "weights": [3, 1]}, [], 1e-6),
        (96, SCORE, ["baseline", "habit"], 1e-6),
        (120, SCORE | {"arms": ["control", "other", "treatment"]}, [], 1e-6),
        (500, SCORE | {"cluster": "school"}, [], 1e-6),
        # Here the forecast takes short cuts, in leverages and in blocks of mixed sizes.
        (32, SCORE | {"block_size": 2}, ["baseline"], 0.03),
        (400, SCORE | {"weights": [9, 1]}, ["baseline"], 0.03),
        (200, SCORE | {"n_blocks": 1}, ["baseline"], 0.03),
        (101, SCORE | {"block_size": 2, "within": "region"}, [], 0.03),
        (700, SCORE | {"cluster": "school"}, ["baseline"], 0.03),
    ],
)
def test_the_forecast_is_what_analyze_reports(units, design, covariates, tolerance):
    random, cluster = np.random.RandomState(units), design.get("cluster")
    plan = mls.assign(people(random, units), unit="id", seed=1, **design)
    runs = {f"y{run}": draw(random, plan)["y"] for run, draw in enumerate([revenue, marks] * 2)}
    plan, score = plan.with_columns(**runs), design["score"]
    found = mls.analyze(
        plan, unit="id", metrics=list(runs), score=score, covariates=covariates, cluster=cluster
    ).filter(arm="treatment")

    totals = plan.group_by(cluster or "id").agg(
        pl.col(*runs, "expected_spend", *covariates).sum(), pl.first("block", "arm"), pl.len()
    )
    arm = totals["arm"].replace_strict({"control": 0, "treatment": 1, "other": 2}).to_numpy()
    comparison = Comparison(totals["block"].to_numpy() - 1, arm, 0, 1)
    totals = totals[comparison.places]

    def in_each_run(name):
        return np.tile(totals[name].cast(float).to_numpy()[:, None], len(runs))

    sizes = in_each_run("len") if cluster else None
    terms = comparison.terms(
        totals[list(runs)].to_numpy(),
        base=sizes,
        people=sizes,
        score=score and in_each_run(score),
        covariates=[in_each_run(name) for name in covariates],
    )
    errors = found["std_error"].to_numpy()
    assert terms.effect / errors == pytest.approx(found["effect"] / errors, abs=tolerance)
    assert terms.std_error == pytest.approx(errors, rel=tolerance)
    assert terms.df == pytest.approx(found["df"].to_numpy(), rel=3 * tolerance)
