"""An experiment's whole life on each engine, against the plain operations on frames."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from servers import create_table

import mlstrat_sql as mls

NAME = "Checkout'; drop table users; -- ${x} \\ 値" + "x" * 80


def test_design_enroll_analyze_and_drop(any_warehouse, users, history, spend, read):
    create_table(any_warehouse, "users", users[:60])
    create_table(any_warehouse, "history", history)
    arguments = {"pretest": "history", "unit": "id", "outcome": "spend", "learner": "ols"}
    any_warehouse.design(NAME, cohort="users", **arguments)
    experiment = mls.connect(any_warehouse.engine.backend).experiment(NAME)
    changed = users.with_columns(visits=pl.when(pl.col("id") < 60).then(99).otherwise("visits"))
    assert experiment.enroll(changed[:100].select(reversed(users.columns))) == 40
    assert experiment.enroll(changed[:101]) == 1
    assert experiment.enroll("users") == 0

    model = mls.fit(
        history.drop("only_in_the_past"), unit="id", outcome="spend", learner="ols", seed=NAME
    )
    assert experiment.model.to_bytes() == model.to_bytes()
    first, second = (
        mls.assign(rows, unit="id", score=model, seed=NAME) for rows in (users[:60], users[60:100])
    )
    expected = pl.concat([first, second.with_columns(pl.col("block") + 15)])
    stored = read(experiment)
    assert stored.columns == [*expected.columns, "assigned_at", "wave"]
    assert_frame_equal(stored[:100, expected.columns], expected)
    assert stored["wave"].to_list() == [1] * 60 + [2] * 40 + [3]
    assert stored.n_unique(["wave", "assigned_at"]) == 3

    study = {"metrics": "spend", "covariates": "visits", "missing": "zero"}
    result = experiment.analyze(create_table(any_warehouse, "orders", spend[3:]), **study)
    joined = stored.join(spend[3:], on="id", how="left")
    by_hand = mls.analyze(joined, unit="id", score="score", **study)
    assert_frame_equal(result.drop("notes"), by_hand.drop("notes"), rel_tol=1e-9)
    assert result["notes"].item() == "Outcome rows of unassigned units are left out: 19."

    assert any_warehouse.experiments()["name", "units", "waves"].rows() == [(NAME, 101, 3)]
    any_warehouse.drop_experiment(NAME)
    assert any_warehouse.experiments().is_empty()
    assert any_warehouse.engine.backend.list_tables(database="mlstrat") == ["experiments"]
    with pytest.raises(mls.InputError, match="has been dropped"):
        experiment.enroll("users")


def test_clusters_and_late_outcomes(any_warehouse, users, spend, read):
    design = {"unit": "id", "score": "before", "cluster": "school", "arms": ["old", "new"]}
    founders = users.filter(pl.col("id") % 5 < 3, pl.col("school") < 8)
    experiment = any_warehouse.design("schools", cohort=founders, **design)
    assert experiment.enroll(users.filter(pl.col("id") % 5 < 4, pl.col("school") < 12)) == 24
    stored = read(experiment)
    assert stored.n_unique(["school", "arm", "block"]) == 12

    # Wave 2 is too recent. Pupil 4 is new to an enrolled school, and 44 to a school of wave 2.
    waves = stored.filter(wave=1)["id", "school", "wave"]
    pupils = pl.concat([waves, users["id", "school"][[4, 44]]], how="diagonal")
    outcomes = pupils.join(spend, on="id")
    schools = stored.filter(wave=1).group_by("school", "arm", "block").agg(pl.col("score").mean())
    newcomer = users["id", "school"][4].join(schools, on="school")
    joined = pl.concat([stored.filter(wave=1)[newcomer.columns], newcomer]).join(spend, on="id")
    result = experiment.randomization_test(outcomes, metrics="spend")
    by_hand = mls.randomization_test(
        joined, unit="id", metrics="spend", score="score", cluster="school", control="old"
    )
    assert_frame_equal(result.drop("notes"), by_hand.drop("notes"), rel_tol=1e-9)
    assert result["notes"].item().removeprefix(by_hand["notes"].item()).strip() == (
        "Outcome rows of unassigned units are left out: 1. New members analysed with their "
        "clusters: 1. Wave 2 has no outcome rows. Units left out: 24."
    )


@pytest.mark.codegen
def test_refusals_name_their_cause(any_warehouse, users):
    with pytest.raises(mls.InputError, match="There is no table or file uzers"):
        any_warehouse.design("a", cohort="uzers", unit="id", score=None)
    with pytest.raises(mls.InputError, match="already has a column named wave"):
        any_warehouse.design("a", cohort=users.with_columns(wave=1), unit="id", score=None)
    assert any_warehouse.experiments().is_empty()
    experiment = any_warehouse.design("a", cohort=users[:8], unit="id", score=None)
    with pytest.raises(mls.InputError, match=r"id is \w+ in the cohort and bigint|BIGINT in the"):
        experiment.enroll(users.cast({"id": pl.String}))
    for values in (pl.col("visits") + 0.5, pl.lit(1e30)):
        with pytest.raises(mls.InputError, match=r"visits is .* cannot hold all its values"):
            experiment.enroll(users.with_columns(visits=values))
    assert any_warehouse.experiments()["units"].item() == 8
