"""The readouts of analyze on a stored experiment, against a join that is made by hand."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from servers import create_table

import mlstrat_sql as mls

ID = pl.col("id")
RATIO = {"ratios": {"per order": ["spend", "orders"]}}


@pytest.fixture
def stored(duck, users, read):
    experiment = duck.design("a", cohort=users[:104], unit="id", score="before")
    experiment.enroll(users)
    return read(experiment)


@pytest.fixture
def outcomes(stored, spend):
    """Every ninth unit has no row."""
    used = (pl.col("arm") == "treatment") & (ID % 5 > 0)
    flags = stored.select("id", orders=1 + ID % 3, saw=ID % 4 > 0, used=used)
    return spend.join(flags, on="id").filter(ID % 9 > 0)


def by_hand(units, outcomes, operation="analyze", score="score", **arguments):
    joined = units.join(outcomes, on="id", how="left")
    return getattr(mls, operation)(joined, unit="id", score=score, **arguments)


@pytest.mark.parametrize(
    ("operation", "study"),
    [
        ("analyze", RATIO | {"covariates": {"per order": ["visits"]}, "cap": 0.9}),
        ("analyze", RATIO | {"metrics": ["saw", "spend"], "exposed": "SAW", "correction": "holm"}),
        ("analyze", {"metrics": "spend", "received": "used", "method": "lin"}),
        ("analyze", {"metrics": "spend", "by": "region", "score_quantiles": 2}),
        ("analyze", {"metrics": "spend", "by": ["wave", "region"], "covariates": "visits"}),
        ("analyze", {"metrics": "spend", "anytime": True, "planned_units": 200}),
        ("analyze", RATIO | {"metrics": "spend", "missing": "attrition"}),
        ("randomization_test", RATIO | {"metrics": "spend", "correction": "holm", "draws": 99}),
    ],
)
def test_each_column_comes_from_its_own_table(run, stored, outcomes, operation, study):
    study = {"missing": "zero"} | study
    misleading = outcomes.with_columns(region="used", visits="spend", wave=7)
    result, expected = (
        run(misleading, operation, **study),
        by_hand(stored, outcomes, operation, **study),
    )
    # The surfaces draw differently.
    drawn = ["ci_lower", "ci_upper", "p_value", "p_adjusted"] * (operation != "analyze")
    assert_frame_equal(result.drop(drawn), expected.drop(drawn))


def test_a_segment_cannot_come_from_the_outcomes(duck, outcomes):
    with pytest.raises(mls.InputError, match=r"no column saw\..*as it was at enrolment"):
        duck.experiment("a").analyze(outcomes, metrics="spend", missing="zero", by="saw")


def test_waves_without_outcomes_are_no_attrition(run, stored, outcomes):
    early, study = outcomes.filter(ID < 104), {"metrics": "spend", "missing": "attrition"}
    result = run(early, **study)
    assert_frame_equal(result.drop("notes"), by_hand(stored[:104], early, **study).drop("notes"))
    assert result["notes"].item().endswith("Wave 2 has no outcome rows. Units left out: 16.")


def test_unequal_attrition_is_noted(run, outcomes):
    lost = outcomes.filter(~pl.col("used"))
    notes = run(lost, missing="attrition", **RATIO)["notes"].item()
    assert notes.startswith("The check attrition fails: spend is NULL in")
    assert "check" not in run(lost, metrics="spend", missing="zero")["notes"].item()


def test_anytime_counts_no_wave_as_zeros_for_now(run, stored, spend):
    study = {"metrics": "spend", "missing": "zero", "anytime": True}
    with pytest.raises(mls.InputError, match="Wave 2 has no outcome rows yet, and anytime"):
        run(spend[:104], **study)
    closed = spend[:104].with_columns(wave=1)
    expected = by_hand(stored[:104], spend, **study)
    assert_frame_equal(run(closed, **study).drop("notes"), expected.drop("notes"))


@pytest.fixture
def schools(users):
    return users.with_columns(urban=pl.col("school") % 2 == 0, girl=ID % 2 == 0)


def grown(warehouse, schools):
    """A school's fourth member enrols late, and its fifth appears only in the outcomes."""
    design = {"unit": "id", "score": None, "cluster": "school"}
    experiment = warehouse.design("a", cohort=schools.filter(ID % 5 < 3), **design)
    experiment.enroll(schools.filter(ID % 5 < 4))
    return experiment


def test_with_anytime_a_cluster_does_not_grow(run, duck, schools, spend, read):
    founders = read(grown(duck, schools)).filter(wave=1)
    study = {"metrics": "spend", "anytime": True}
    result = run(spend.with_columns(school=ID // 5), **study)
    expected = by_hand(founders, spend, score=None, cluster="school", **study)
    assert_frame_equal(result.drop("notes"), expected.drop("notes"))
    assert result["notes"].item().endswith("members from later waves are left out: 24.")


def test_a_new_member_is_in_the_segments_that_hold_its_whole_cluster(any_warehouse, schools, spend):
    outcomes = create_table(any_warehouse, "orders", spend.with_columns(school=ID // 5))
    study = {"metrics": "spend", "by": ["urban", "girl"], "missing": "attrition"}
    result = grown(any_warehouse, schools).analyze(outcomes, **study)
    plan = mls.assign(schools, unit="id", seed="a", score=None, cluster="school")
    known = plan.with_columns(girl=pl.when(ID % 5 < 4).then("girl"))
    expected = by_hand(known, spend, score=None, cluster="school", **study)
    assert_frame_equal(result.drop("notes"), expected.drop("notes"))


def test_a_learned_method_adjusts_for_the_snapshot(duck, stored, outcomes):
    study = {"metrics": "spend", "missing": "zero", "covariates": ["visits", "region"]}
    study |= {"method": "cross_estimation", "learner": "ridge"}
    result = duck.experiment("a").analyze(outcomes.with_columns(visits="spend"), **study)
    assert_frame_equal(result, by_hand(stored, outcomes, **study))


def test_latecomers_stay_known_beside_a_metric_named_wave(run, duck, schools, spend):
    grown(duck, schools)
    outcomes = spend.with_columns(school=ID // 5)
    result = run(outcomes.rename({"spend": "wave"}), metrics="wave", covariates="before")
    expected = run(outcomes, metrics="spend", covariates="before")
    assert_frame_equal(result.drop("metric"), expected.drop("metric"))
