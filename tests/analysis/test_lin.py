"""Lin's estimator, against the interacted regression that defines it."""

import numpy as np
import polars as pl
import pytest
from oracles import experiment, interval

import mlstrat_sql as mls

FRAME = experiment([(40, 70)]).with_columns(
    y=pl.col("y") + pl.col("x1") * (pl.col("arm") != "control")
)
LIN = {"unit": "id", "metrics": "y", "method": "lin"}


def interacted(frame, covariates):
    """The effect, its HC2 variance and the residual degrees of freedom."""
    z = (frame["arm"] == "treatment").to_numpy()[:, None]
    x = frame.select(covariates).to_numpy()
    x = x - x.mean(0)
    design = np.hstack([z, np.ones_like(z), x, z * x])
    solve = np.linalg.pinv(design)
    residual = frame["y"].to_numpy() - design @ solve @ frame["y"].to_numpy()
    leverage = np.einsum("ij,ji->i", design, solve)
    variance = solve[0] ** 2 @ (residual**2 / (1 - leverage))
    return solve[0] @ frame["y"].to_numpy(), variance, len(frame) - design.shape[1]


def test_it_is_the_interacted_regression(surface):
    row = surface.analyze(FRAME, covariates=["x1", "x2"], score="score", estimand="sample", **LIN)
    expected = interval(*interacted(FRAME, ["x1", "x2", "score"]))
    assert row.select(*expected).row(0, named=True) == pytest.approx(expected, rel=1e-6)
    assert row["method"].item() == "lin"


def test_constant_and_collinear_columns_are_named_and_change_nothing():
    frame = FRAME.with_columns(same=3.0, twice=2 * pl.col("x1"))
    result = mls.analyze(frame, covariates=["x1", "same", "twice"], **LIN)
    alone = mls.analyze(frame, covariates="x1", **LIN)
    assert result.drop("notes").row(0) == pytest.approx(alone.drop("notes").row(0))
    assert "same, twice" in result["notes"].item()


def test_each_arm_meets_the_control_alone():
    third = experiment([(30, 1)], seed=1).filter(arm="treatment")
    frame = pl.concat([FRAME, third.with_columns(id=-1 - pl.col("id"), arm=pl.lit("third"))])
    result = mls.analyze(frame, covariates="x1", **LIN).filter(arm="treatment")
    assert result["effect"].item() == pytest.approx(interacted(FRAME, ["x1"])[0])


@pytest.mark.parametrize("block", [None, "block"])
def test_the_default_covers_an_effect_that_varies_with_the_covariate(block):
    random, runs, units = np.random.RandomState(0), 200, 200
    z = np.arange(units) % 2
    x = random.normal(size=(runs, units))
    y = x + z * (1 + 3 * x) + random.normal(size=x.shape) / 2
    columns = {f"{name}{run}": v[run] for run in range(runs) for name, v in [("x", x), ("y", y)]}
    frame = pl.DataFrame({"id": range(units), "arm": z, "block": np.arange(units) // 4, **columns})
    covered = []
    for first in range(0, runs, 40):
        covariates = {f"y{run}": f"x{run}" for run in range(first, first + 40)}
        options = {"metrics": list(covariates), "covariates": covariates, "block": block}
        result = mls.analyze(frame, control=0, **LIN | options)
        covered += [low <= 1 <= high for low, high in result["ci_lower", "ci_upper"].rows()]
    assert 0.91 < np.mean(covered) < 0.995  # HC2 alone covers about half.


def test_an_arm_too_small_for_its_slopes_is_refused(surface):
    with pytest.raises(mls.InputError, match=r"an arm has 8\. Use fewer covariates, or .* cuped"):
        surface.analyze(experiment([(8, 90)]), covariates=["x1", "x2"], **LIN)
