"""assign, analyze and randomization_test as dbt models."""

import hashlib

import polars as pl
import pytest
from oracles import experiment
from polars.testing import assert_frame_equal
from servers import ENGINES

import mlstrat_sql as mls

DUCKDB, POSTGRES, SPARK = ENGINES
RESULTS = experiment([(2, 2)] * 12)
COHORT = RESULTS.select("id", "score", g="block")
STUDY = {"unit": "id", "metrics": ["y"], "score": "score", "covariates": ["x1"]}
# Brackets, quotes and comments in text must not confuse the splitting of Spark's steps.
DESIGN = {"unit": "id", "seed": "it's) -- (", "arms": {"a)": 2, "b": 1}}
TABLE = "{{ config(materialized='table') }}"


def assert_same(built, expected):
    assert_frame_equal(built, expected, check_row_order=False, check_dtypes=False)


@pytest.mark.parametrize("engine", [DUCKDB, POSTGRES])
def test_dbt_builds_what_python_computes(project):
    project.load(results=RESULTS, few=RESULTS[:16])
    project.model("effects", "analyze", "results", **STUDY)
    project.model("exact_test", "randomization_test", "few", TABLE, **STUDY)
    call = "{{ mlstrat.analyze('checkout.results', unit='id', metrics='y') }}"
    project.write("tests/singular.sql", f"select * from ({call}) as effects where n <> 24")
    project.dbt("build")
    assert_same(project.read("exact_test"), mls.randomization_test(RESULTS[:16], **STUDY))
    assert_same(project.read("effects"), mls.analyze(RESULTS, **STUDY))


@pytest.mark.parametrize("engine", [DUCKDB])
def test_a_bad_argument_stops_dbt_while_it_parses(project):
    project.model("plan", "assign", "cohort", TABLE, unit="id", seed=1, block_size=3)
    assert "block_size 3 cannot be split 1:1" in project.problems("parse")["project"]


def test_assign_is_rebuilt_only_while_nobody_moves(project):
    project.load(cohort=COHORT[:40])
    project.model("plan", "assign", "cohort", TABLE, **DESIGN)
    project.dbt("run")
    project.dbt("run")

    project.load(cohort=COHORT)
    project.model("bad_data", "assign", "cohort", TABLE, unit="g", seed=1)
    problems = project.problems("run", "--full-refresh")
    assert "Rebuilding plan would move or lose" in problems["plan"]
    assert "Call mlstrat.enroll instead" in problems["plan"]
    assert "g repeats in 36 of 48 rows" in problems["bad_data"]
    assert_same(project.read("plan"), mls.assign(COHORT[:40], **DESIGN))
    assert project.tables() == {"cohort", "plan"}


@pytest.mark.parametrize("engine", [DUCKDB])
def test_assign_refuses_models_in_which_it_cannot_check(project):
    project.load(cohort=COHORT, renamed=COHORT.with_columns(variant=pl.lit("b")))
    project.model("as_view", "assign", "cohort", **DESIGN)
    project.model("appended", "assign", "cohort", TABLE.replace("table", "incremental"), **DESIGN)
    project.model("renamed", "assign", "cohort", TABLE, **DESIGN)
    problems = project.problems("run")
    assert "materialized as view" in problems["as_view"]
    assert "Call mlstrat.enroll instead" in problems["appended"]
    assert "has no column block" in problems["renamed"]


@pytest.mark.parametrize("engine", [DUCKDB])
def test_a_model_may_ask_to_be_reassigned(project):
    project.load(cohort=COHORT, draft=mls.assign(COHORT, unit="id", seed=2))
    allowed = "{{ config(meta={'mlstrat_reassign': true}) }}"
    project.model("draft", "assign", "cohort", allowed, **DESIGN)
    project.dbt("run")
    assert_same(project.read("draft"), mls.assign(COHORT, **DESIGN))


@pytest.mark.parametrize("engine", [POSTGRES])
def test_postgres_plans_without_nested_loops_for_that_model_alone(project):
    project.load(results=RESULTS)
    settings = "current_setting('enable_nestloop') as loops, current_setting('jit') as jit"
    own = "{{ config(materialized='table', pre_hook='set local work_mem = 7777') }}"
    before = f"{own} select {settings}, current_setting('work_mem') as memory from ("
    project.model("inside", "analyze", "results", before, ") as effects", **STUDY)
    project.write("models/later.sql", f"{TABLE} select {settings} from {{{{ ref('inside') }}}}")
    project.dbt("run", "--threads", "1")
    assert project.read("inside").row(0) == ("off", "off", "7777kB")
    assert project.read("later").row(0) == ("on", "on")


@pytest.mark.parametrize("engine", [SPARK])
def test_spark_makes_scratch_tables_only_to_build_a_table(project):
    project.load(results=RESULTS)
    project.model("as_view", "analyze", "results", **STUDY)
    project.write("models/inlined.sql", "{{ config(materialized='ephemeral') }} select 1 as id")
    call = "{{ mlstrat.analyze(ref('inlined'), unit='id', metrics='y') }}"
    project.write("models/effects.sql", TABLE + call)
    project.dbt("compile")
    assert project.tables() == {"results"}

    digest = hashlib.md5(b"model.shop.effects").hexdigest()[:12]
    project.load(**{f"mlstrat_scratch_{digest}_of_a_killed_run": RESULTS})
    problems = project.problems("run")
    assert "Set materialized='table'" in problems["as_view"]
    assert "reads an ephemeral model" in problems["effects"]
    assert project.tables() == {"results"}
