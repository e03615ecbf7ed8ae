import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import mlstrat_sql as mls
from mlstrat_sql.lab.contenders import CONTENDERS
from mlstrat_sql.lab.splits import draw_rounds, matched_twins
from mlstrat_sql.operations.compare_designs import compare_designs
from mlstrat_sql.operations.pretest import read_pretest


def pretest(count):
    """x explains half the variance of y, in both arms."""
    random = np.random.RandomState(0)
    x, noise, idle = random.normal(size=(3, count))
    columns = {"id": range(count), "x": x, "idle": idle, "y": x + noise}
    return pl.DataFrame(columns | {"kind": random.choice([*"ab"], count)})


def compare(table, **arguments):
    return compare_designs(table, **{"unit": "id", "outcome": "y", "draws": 200} | arguments)


def by_design(result):
    return {row["design"]: row for row in result.iter_rows(named=True)}


def test_it_finds_the_gains_that_theory_gives():
    designs = ["complete", "cuped", "classical", "mls_ols"]
    found = compare(pretest(8000), designs=designs, n=200, splits=24, strata="x", covariates="x")
    rows = by_design(found)
    # Halves of a normal covariate hold 2 / pi of its variance.
    for name, truth in zip(designs, [1, 0.5, 1 - 1 / np.pi, 0.5], strict=True):
        assert rows[name]["variance_ratio_se"] < 0.02
        assert rows[name]["variance_ratio"] == pytest.approx(truth, abs=0.04)
        shift = (stats.norm.ppf(0.975) + stats.norm.ppf(0.7)) / truth**0.5
        assert rows[name]["power"] == pytest.approx(stats.norm.cdf(shift - 1.96), abs=0.03)
    assert rows["complete"]["effect"] == pytest.approx(2.484 * (4 * 2 / 200) ** 0.5, rel=0.05)
    assert rows["mls_ols"]["prediction_error"] == pytest.approx(0.5, abs=0.03)
    assert found["variance_wins"].sum() == found["power_wins"].sum() == pytest.approx(1)
    assert rows["complete"]["variance_wins"] == 0
    assert rows["cuped"]["notes"] == "Adjusted for x."


def test_a_forest_gains_nothing_on_noise_that_it_could_have_memorised():
    noise = pretest(160).drop("x")
    row = compare(noise, designs="mls_forest", n=100, splits=3).row(0, named=True)
    assert row["prediction_error"] > 1
    assert row["variance_ratio"] > 0.9


def test_no_round_learns_from_its_cohorts_or_their_twins():
    table = pretest(600).with_columns(took=pl.col("id") % 3 == 0)
    roles = {"unit": "id", "outcome": "y", "covariates": None, "treatment": "took", "seed": 0}
    rows, random = read_pretest(mls.tables.open_table(table), **roles), np.random.RandomState(0)
    rounds = draw_rounds(rows, matched_twins(rows, 16, random), 16, 25, 300, random)
    assert sum(len(round.cohorts) for round in rounds) == 25
    for training, cohorts in rounds:
        used = np.concatenate([training, np.ravel(cohorts)])
        assert len(set(used)) == len(used)
        assert (~rows.treated[training]).sum() == 300
        assert all(rows.treated[pair].tolist() == [False, True] for pair in np.hstack(cohorts).T)


def test_matched_effects_reward_the_design_that_sees_them():
    # Only the treated outcome depends on idle, and with it the effect.
    table = pretest(4000).with_columns(took=pl.col("id") % 2)
    table = table.with_columns(y=pl.col("x") + 3 * pl.col("took") * pl.col("idle"))
    arguments = {"designs": "classical", "treatment": "took", "n": 100, "splits": 6}
    constant, matched = (
        compare(table, **arguments, strata={"idle": 5}, effects=effects)["variance_ratio"].item()
        for effects in ("constant", "matched")
    )
    assert constant == pytest.approx(1, abs=0.05)
    assert matched == pytest.approx(1 - 0.9 * 2.25 / 3.25, abs=0.08)


def test_every_design_runs_on_awkward_columns():
    table = pretest(90).select(
        "id",
        "y",
        score=pl.when(pl.col("id") > 3).then("x"),
        Block=pl.col("kind").cast(pl.Categorical),
        day=pl.date(2024, 1, pl.col("id") % 28 + 1),
        arm=pl.when(pl.col("id") % 3 > 0).then(pl.lit("control")).otherwise(pl.lit("new")),
    )
    arguments = {"covariates": ["score", "Block", "day"], "treatment": "arm", "baseline": "score"}
    found = compare(table, **arguments, designs=list(CONTENDERS), n=13, splits=1)
    assert found["design"].to_list() == list(CONTENDERS)
    assert found["variance_ratio"].is_between(0.05, 3).all()
    assert found["variance_ratio_se"].is_null().all()


def test_the_details_add_up_and_row_order_plays_no_part():
    table, arguments = pretest(300), {"designs": ["mahalanobis", "cuped"], "splits": 3}
    summary = compare(table, **arguments)
    splits = compare(table.reverse().lazy(), **arguments, detail="splits")
    totals = splits.drop("notes").group_by("design", maintain_order=True).sum()
    ratios = totals["variance"] / totals["complete_variance"]
    assert ratios.to_list() == pytest.approx(summary["variance_ratio"].to_list())

    curves = compare(table, **arguments, detail="distribution")
    assert_frame_equal(curves[summary.columns].unique(maintain_order=True), summary)
    curve = curves.filter(design="cuped")
    mass = curve["density"] * curve["estimate"].diff().mean()
    assert mass.sum() == pytest.approx(1, abs=0.002)
    variance = splits.filter(design="cuped")["variance"].mean()
    assert (mass * curve["estimate"] ** 2).sum() == pytest.approx(variance, rel=0.02)


def test_an_outcome_that_is_mostly_constant_is_pointed_out():
    rare = pretest(2000).with_columns(y=pl.col("id") % 200 == 0)
    row = compare(rare, designs="complete", splits=30).row(0, named=True)
    assert row["effect"] == 0
    assert "Raise n" in row["notes"]


def test_a_covariate_that_copies_the_outcome_is_pointed_out():
    found = compare(pretest(200).with_columns(copy="y"), designs=["complete", "mls_ols"], splits=1)
    assert ["all but equals" in note for note in found["notes"]] == [False, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 90}, "100 untreated rows, too few for a cohort of 90"),
        ({"training_rows": 80}, "Lower n or training_rows"),
        ({"n": 4}, "n must be a whole number from 12"),
        ({"block_size": 3}, "Make it even"),
        ({"designs": "mls_forrest"}, "Did you mean mls_forest"),
        ({"designs": []}, "designs is empty"),
        ({"designs": "two_forests"}, "takes a pretest with treated units"),
        ({"effects": "matched"}, "takes a pretest with treated units"),
        ({"strata": "y"}, "y is the outcome or the treatment"),
        ({"strata": {"kind": 3}, "designs": "classical"}, "kind is not a number"),
        ({"baseline": "kind"}, "baseline must be a number"),
        ({"unit": "kind"}, "kind repeats"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(mls.InputError, match=message):
        compare(pretest(100), **arguments)


def test_a_rare_conversion_is_calibrated_through_its_ties_and_flagged():
    random = np.random.RandomState(0)
    rows = pl.DataFrame({"id": range(3000), "y": random.random(3000) < 0.05, "x": range(3000)})
    result = mls.compare_designs(rows, unit="id", outcome="y", designs="complete", splits=10)
    assert result["power"].item() == pytest.approx(0.7)
    assert "power moves in steps" in result["notes"].item()


def test_nan_is_null_and_a_copy_of_the_outcome_is_flagged():
    y = np.random.RandomState(0).normal(size=200)
    rows = pl.DataFrame({"id": range(200), "y": y, "copy": y, "x": np.where(y > 0.5, np.nan, y)})
    study = {"unit": "id", "outcome": "y", "splits": 2, "draws": 100, "baseline": "copy"}
    result = mls.compare_designs(rows, designs=["classical", "cuped"], **study)
    assert result.equals(
        mls.compare_designs(rows.fill_nan(None), designs=["classical", "cuped"], **study)
    )
    assert "measured too late" in result["notes"][1]
    with pytest.raises(mls.InputError, match="text is not a number, so it has no bins"):
        mls.compare_designs(rows.with_columns(text=pl.lit("a")), strata={"text": 3}, **study)
