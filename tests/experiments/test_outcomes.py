"""Analysis by name, from Python and from SQL alone, against a join that is made by hand."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mlstrat_sql as mls


@pytest.fixture
def stored(duck, users, read):
    experiment = duck.design("a", cohort=users[:12], unit="id", score="before")
    experiment.enroll(users[:20])
    experiment.enroll(users[:24])
    return read(experiment)


def by_hand(units, outcomes, operation="analyze", **arguments):
    joined = units.join(outcomes, on="id", how="left")
    return getattr(mls, operation)(joined, unit="id", score="score", **arguments)


@pytest.mark.parametrize("operation", ["analyze", "randomization_test"])
def test_the_outcomes_supply_only_metrics(run, stored, spend, operation):
    outcomes = spend[:24].with_columns(twice=pl.col("spend") * 2)
    misleading = outcomes.with_columns(
        arm=pl.lit("control"), block=1, score="spend", visits="spend", cluster=1, wave=pl.lit("end")
    )
    study = {"metrics": ["twice", "spend"], "covariates": {"spend": ["visits"]}, "alpha": 0.1}
    expected = by_hand(stored, outcomes, operation, **study)
    assert_frame_equal(run(misleading, operation, **study), expected)


@pytest.mark.parametrize("name", ["score", "block", "before", "wave", "Wave"])
def test_a_metric_may_share_a_name_with_a_stored_column(run, stored, spend, name):
    result = run(spend[:24].rename({"spend": name}), metrics=name)
    assert_frame_equal(
        result.drop("metric"), by_hand(stored, spend, metrics="spend").drop("metric")
    )


def test_an_absent_unit_has_a_null_outcome(run, stored, spend):
    with pytest.raises(mls.InputError, match="spend is NULL in 2 of 24 rows"):
        run(spend[2:24], metrics="spend")
    study = {"metrics": "spend", "missing": "zero"}
    assert_frame_equal(run(spend[2:24], **study), by_hand(stored, spend[2:], **study))


@pytest.mark.parametrize(
    ("wave", "units", "note"),
    [
        (pl.col("wave"), 12, "Units left out: 12."),
        (pl.col("wave").alias("other"), 24, "Units counted as NULL outcomes: 12."),
        (pl.lit(2).alias("wave"), 24, "Units counted as NULL outcomes: 12."),
    ],
)
def test_absent_waves_are_left_out_only_if_the_table_knows_waves(
    run, stored, spend, wave, units, note
):
    study = {"metrics": "spend", "missing": "zero"}
    result = run(stored.select("id", wave).join(spend[:12], on="id"), **study)
    expected = by_hand(stored[:units], spend[:12], **study)
    assert_frame_equal(result.drop("notes"), expected.drop("notes"))
    assert result["notes"].item().endswith(f"starting with wave 2, have no outcome rows. {note}")


def test_outcomes_from_events_leave_out_a_recent_wave(duck, stored, spend):
    table = f"mlstrat.{duck.experiments()['assignments'].item()}"
    duck.sql(f"UPDATE {table} SET assigned_at = assigned_at - INTERVAL 30 DAY WHERE wave < 3")
    events = spend[5:20].with_columns(at=datetime.now(UTC) - timedelta(days=25))
    experiment = duck.experiment("a")
    windows = {"as_of": "assigned_at", "lookback": 7, "horizon": 14}
    outcomes = mls.unit_table(
        experiment.assignments, events, unit="id", time="at", values="spend", **windows
    )
    result = experiment.analyze(outcomes, metrics="spend")
    expected = by_hand(stored[:20], spend[5:], metrics="spend", missing="zero")
    assert_frame_equal(result.drop("notes"), expected.drop("notes"))
    assert result["notes"].item() == "Wave 3 has no outcome rows. Units left out: 4."


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda rows: pl.concat([rows, rows[:2]]), {}, "id repeats in 2 of 122 rows"),
        (lambda rows: rows.cast({"id": pl.String}), {}, "id is a number in the assignments, unl"),
        (lambda rows: rows[24:], {}, "No assigned unit has a row"),
        (lambda rows: rows[:0], {}, "No assigned unit has a row"),
        (lambda rows: rows.with_columns(pl.col("id") / 2), {}, "id is fractional"),
        (
            lambda rows: rows.with_columns(visits="spend"),
            {"metrics": "visits", "covariates": "visits"},
            "two columns named visits|visits is a metric or another outcome, so it cannot",
        ),
    ],
)
def test_faulty_outcomes_are_refused(run, stored, spend, change, arguments, message):
    with pytest.raises(mls.InputError, match=message):
        run(change(spend), **{"metrics": "spend", "missing": "zero"} | arguments)


def test_the_analysis_cannot_disagree_with_the_design(duck, stored, spend):
    experiment = duck.experiment("a")
    with pytest.raises(mls.InputError, match="The stored design supplies block"):
        experiment.analyze(spend, metrics="spend", block=None)
    with pytest.raises(mls.InputError, match=r"no column later\..*as it was at enrolment"):
        experiment.analyze(spend.with_columns(later=1), metrics="spend", covariates="later")


@pytest.mark.parametrize(
    ("arms", "override", "compared"),
    [
        (["old", "new"], {}, "new"),
        (["new", "Control"], {}, "new"),
        ([0, 1], {"control": 1}, "0"),
    ],
)
def test_the_control(run, duck, users, spend, arms, override, compared):
    duck.design("a", cohort=users, unit="id", score=None, arms=arms)
    assert run(spend, metrics="spend", **override)["arm"].item() == compared


def test_new_members_need_their_cluster_to_be_named(run, duck, users, spend):
    duck.design(
        "a", cohort=users.filter(pl.col("id") % 5 > 0), unit="id", score=None, cluster="school"
    )
    result = run(spend, metrics="spend").row(0, named=True)
    assert result["n"] + result["n_control"] == 96
    assert "left out: 24. Give the outcomes school" in result["notes"]

    # An assigned pupil who has changed school stays with the first.
    moved = users.select("id", school=pl.when(pl.col("id") % 5 == 1).then(0).otherwise("school"))
    result = run(moved.join(spend, on="id"), metrics="spend")
    plan = mls.assign(users, unit="id", score=None, cluster="school", seed="a").join(spend, on="id")
    expected = mls.analyze(plan, unit="id", metrics="spend", cluster="school")
    assert_frame_equal(result.drop("notes"), expected.drop("notes"))
    assert result["notes"].item() == "New members analysed with their clusters: 24."


def test_a_table_of_buyers_loses_no_wave(run, stored, spend):
    buyers = stored.select("id", "wave").join(spend[1:12], on="id")
    result = run(buyers, metrics="spend", missing="zero").row(0, named=True)
    assert result["n"] + result["n_control"] == stored.height


def test_late_members_of_a_cluster_do_not_bias_the_effect(run, duck):
    random = np.random.RandomState(0)
    first = pl.DataFrame({"id": range(200), "store": range(200), "before": random.normal(size=200)})
    experiment = duck.design("a", cohort=first, unit="id", score="before", cluster="store")
    stores = duck.sql("FROM mlstrat_assignments('a')").select(
        "id", "store", before=pl.col("before") + (pl.col("arm") == "treatment")
    )
    late = stores.with_columns(pl.col("id") + 200)
    experiment.enroll(late)
    outcomes = pl.concat([stores, late]).select(
        "id", spend=pl.col("before") + random.normal(size=400) / 10
    )
    assert run(outcomes, metrics="spend")["effect"].item() == pytest.approx(1, abs=0.05)


def test_a_file_s_ids_are_read_as_the_stored_ones_are(duck, users, spend, tmp_path):
    as_text = pl.col("id").cast(pl.String)
    experiment = duck.design("b", cohort=users.with_columns(as_text), unit="id", score="before")
    spend.write_csv(tmp_path / "spend.csv")
    expected = experiment.analyze(spend.with_columns(as_text), metrics="spend")
    assert_frame_equal(experiment.analyze(tmp_path / "spend.csv", metrics="spend"), expected)
