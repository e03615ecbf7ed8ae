"""enroll adds waves and moves nobody, whatever dbt is asked to do."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from servers import ENGINES

import mlstrat_sql as mls

DUCKDB, POSTGRES, _ = ENGINES
USERS = pl.DataFrame(
    {"id": range(90), "score": np.random.RandomState(0).normal(size=90)}
).with_columns(age=pl.col("id") + 20, school=pl.col("id") % 12, district=pl.col("id") % 6)
DESIGN = {"unit": "id", "seed": "checkout"}
TABLE = "{{ config(materialized='table') }}"


def assert_holds(built, expected):
    """Every expected row is there, once, with the same values."""
    rows = built.filter(pl.col("id").is_in(expected["id"].implode()))[expected.columns]
    assert_frame_equal(rows, expected, check_row_order=False, check_dtypes=False)


@pytest.mark.codegen
def test_nobody_moves_when_everything_else_changes(project):
    project.load(cohort=USERS[:40])
    project.model("plan", "enroll", "cohort", **DESIGN)
    project.dbt("run")
    first = project.read("plan")
    assert_holds(first, mls.assign(USERS[:40], **DESIGN).with_columns(wave=1))

    # Ten units leave, the scores turn over, and columns come, go and swap places.
    changed = USERS.select("district", "school", -pl.col("score"), "id", city=pl.lit("Oslo"))
    project.load(cohort=changed[10:])
    project.dbt("run", "--full-refresh")
    built = project.read("plan")
    second = mls.assign(changed[40:], **DESIGN).with_columns(pl.col("block") + 10, wave=2)
    assert built.height == 90
    assert_holds(built, first.with_columns(city=pl.lit(None, pl.String)))
    assert_holds(built, second.with_columns(age=pl.lit(None, pl.Int64)))
    assert project.tables() == {"cohort", "plan"}


@pytest.mark.parametrize("engine", [DUCKDB, POSTGRES])
def test_an_empty_cohort_and_a_repeated_run_add_nothing(project):
    project.model("plan", "enroll", "cohort", **DESIGN)
    for size in (0, 20, 20, 21):
        project.load(cohort=USERS[:size])
        project.dbt("run")
    assert project.read("plan").sort("id")["wave"].to_list() == [1] * 20 + [2]


@pytest.mark.parametrize("engine", [DUCKDB, POSTGRES])
def test_it_takes_over_a_table_that_assign_made(project):
    project.load(cohort=USERS[:40])
    project.model("plan", "assign", "cohort", TABLE, **DESIGN)
    project.dbt("run")
    project.model("plan", "enroll", "cohort", TABLE, **DESIGN)
    for size in (60, 90):
        project.load(cohort=USERS[:size])
        project.dbt("run")
    built = project.read("plan").sort("id")
    assert_holds(built, mls.assign(USERS[:40], **DESIGN))
    assert built["wave"].to_list() == [None] * 40 + [2] * 20 + [3] * 30
    assert built.group_by("block").agg(pl.col("wave").n_unique())["wave"].max() == 1


@pytest.mark.parametrize("engine", [DUCKDB])
def test_settings_that_would_rewrite_rows_are_overridden_or_refused(project):
    settings = {
        "materialized": "table",
        "incremental_strategy": "delete+insert",
        "full_refresh": True,
        "on_schema_change": "sync_all_columns",
    }
    project.write("dbt_project.yml", {"name": "shop", "profile": "shop", "models": settings})
    project.load(cohort=USERS[:40])
    for name in [*settings, "above"]:
        project.model(name, "enroll", "cohort", **DESIGN)
    project.dbt("run")

    project.load(cohort=USERS)
    project.model("above", "enroll", "cohort", "{{ config(materialized='view') }}", **DESIGN)
    for name, value in settings.items():
        project.model(name, "enroll", "cohort", "", f"{{{{ config({name}={value!r}) }}}}", **DESIGN)
    problems = project.problems("run")
    assert set(problems) == set(settings)
    for name in settings:
        assert f"has {name} set to {settings[name]}" in problems[name]
        assert project.read(name).height == 40
    assert project.read("above").height == 90
    assert_holds(project.read("above"), mls.assign(USERS[:40], **DESIGN))


@pytest.mark.parametrize("engine", [DUCKDB, POSTGRES])
def test_the_arms_and_clusters_cannot_change(project):
    by_school = {"cluster": "school"}
    designs = {
        "kept": (by_school, by_school),
        "gains_clusters": ({}, by_school),
        "loses_clusters": (by_school, {}),
        "other_clusters": (by_school, {"cluster": "district"}),
        "other_weights": ({}, {"weights": [3, 1]}),
    }
    for run, size in enumerate((40, 90)):
        project.load(cohort=USERS[:size])
        for name, arguments in designs.items():
            project.model(name, "enroll", "cohort", **DESIGN, **arguments[run])
        problems = project.problems("run")
    assert "Earlier waves gave the arm control a share" in problems.pop("other_weights")
    assert set(problems) == {"gains_clusters", "loses_clusters", "other_clusters"}
    assert all("another cluster argument" in message for message in problems.values())
    kept = project.read("kept")
    assert (kept.height, kept.n_unique(["school", "block", "arm"])) == (90, 12)


@pytest.mark.parametrize("engine", [POSTGRES])
def test_two_runs_at_once_enrol_each_unit_once(project):
    project.load(cohort=USERS[:40])
    project.model("plan", "enroll", "cohort", **DESIGN)
    project.dbt("run")

    project.load(cohort=USERS)
    slow_to_commit = "{{ config(post_hook='select pg_sleep(3)') }}"
    project.model("plan", "enroll", "cohort", slow_to_commit, **DESIGN)
    command = [Path(sys.executable).with_name("dbt"), "run", "--quiet", "--target", "postgres"]
    runs = [subprocess.Popen([*command, "--target-path", folder]) for folder in "ab"]
    assert [run.wait() for run in runs] == [0, 0]
    assert project.read("plan")["id"].sort().to_list() == list(range(90))


@pytest.mark.parametrize("engine", [DUCKDB, POSTGRES])
def test_a_value_that_the_table_would_change_is_refused(project):
    project.load(cohort=USERS[:40])
    project.model("plan", "enroll", "cohort", **DESIGN)
    project.dbt("run")
    for name, drifted in [("age", pl.col("age") + 0.5), ("id", pl.format("00{}", "id"))]:
        project.load(cohort=USERS.with_columns(drifted.alias(name)))
        assert f"{name} is bigint in" in project.problems("run")["plan"].lower()
    project.load(cohort=USERS.cast({"age": pl.Float64}))
    project.dbt("run")
    assert project.read("plan").height == 90
