"""How often healthy experiments raise an alarm, and faulty ones do not, by seeded simulation."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import mlstrat_sql as mls

DESIGNS = {
    "pairs": {"block_size": 2},
    "holdout": {"weights": [9, 1]},
    "unblocked holdout": {"weights": [19, 1], "n_blocks": 1},
    "three arms": {"arms": ["control", "a", "b"], "within": "region"},
    "clusters": {"cluster": "school", "weights": [3, 1]},
}
KINDS = {
    "normal": lambda random, n: random.normal(size=n),
    "skewed": lambda random, n: random.lognormal(0, 2, n),
    "rare": lambda random, n: (random.uniform(size=n) < 0.03) * 1.0,
}


def planned(design, seed, n=400):
    """A plan whose schools differ widely in size."""
    random = np.random.RandomState(seed)
    school = (80 * random.uniform(size=n) ** 2).astype(int)
    cohort = pl.DataFrame({"id": range(n), "school": school, "region": school % 23}).with_columns(
        score=random.normal(size=n), luck=random.uniform(size=n)
    )
    return mls.assign(cohort, unit="id", seed=seed, **design), random


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_healthy_experiments_keep_the_level(design):
    results = []
    for seed in range(5):
        plan, random = planned(design, seed)
        columns = {
            f"{kind}{i}": draw(random, 400) + draw(random, 80)[plan["school"]] * (i % 2)
            for kind, draw in KINDS.items()
            for i in range(30)
        }
        metrics = {f"y{i}": np.where(random.uniform(size=400) < 0.05, np.nan, 1) for i in range(20)}
        rows = plan.with_columns(**columns, **metrics).fill_nan(None)
        study = {"covariates": list(columns), "metrics": list(metrics), "missing": "attrition"}
        results.append(mls.check(rows, unit="id", cluster=design.get("cluster"), **study))
    findings = pl.concat(results)
    assert "fail" not in findings["status"]
    for name in ("balance", "attrition"):
        p = findings.filter(check=name)["p_value"].drop_nulls()
        for level in (0.05, 0.005):
            assert (p < level).sum() <= stats.binom.ppf(0.999, len(p), level)
    # It is not cautious by being blind: the standard error is the spread of the differences.
    normal = findings.filter(pl.col("subject").str.starts_with("normal"), check="balance")
    assert (normal["value"] / normal["std_error"]).std() == pytest.approx(1, abs=0.15)


def test_outliers_in_a_small_arm_are_no_alarm():
    """Three of its four outliers land in a tenth of the units once in 300 experiments."""
    rows = pl.DataFrame({"id": range(200)}).with_columns(
        arm=pl.when(pl.col("id") < 20).then(pl.lit("treatment")).otherwise(pl.lit("control")),
        x=pl.col("id").is_between(17, 20),
    )
    row = mls.check(rows, unit="id", block=None, weights=[9, 1], covariates="x").filter(
        check="balance"
    )
    exact = stats.hypergeom.sf(2, 200, 4, 20)
    assert 2 * stats.norm.sf((row["value"] / row["std_error"]).item()) < exact / 100
    assert exact < row["p_value"].item() < 3 * exact


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_faults_are_found(design):
    for seed in range(2):
        plan, random = planned(design, seed, n=4000)
        treated = pl.col("arm") != "control"
        rows = plan.with_columns(
            moved=pl.Series(random.normal(size=4000)) + treated * 0.5,
            y=pl.when(pl.col("luck") > 0.1 + treated * 0.2).then("score"),
        )
        study = {"covariates": "moved", "metrics": "y", "cluster": design.get("cluster")}
        failed = mls.check(rows, unit="id", **study).filter(status="fail")
        assert set(failed["check"]) == {"balance", "post_treatment", "attrition"}


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_coin_flips_within_strata_keep_the_shares_level(share):
    random, p_values = np.random.RandomState(0), []
    for _ in range(30):
        arms = np.where(random.uniform(size=3000) < share, "treatment", "control")
        rows = pl.DataFrame({"id": range(3000), "arm": arms, "block": np.arange(3000) // 103})
        findings = mls.check(rows, unit="id", weights=[round(10 - 10 * share), round(10 * share)])
        p_values.append(findings["p_value"].drop_nulls())
    for of_one_check in np.transpose(p_values):
        assert stats.kstest(of_one_check, "uniform").pvalue > 0.01
