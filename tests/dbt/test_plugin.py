"""fit and predict in dbt-duckdb."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mlstrat_sql as mls

RANDOM = np.random.RandomState(0)
USERS = pl.DataFrame({"id": range(120), "x": RANDOM.normal(size=120), "plan": ["a", "b"] * 60})
PRETEST = USERS.with_columns(y=pl.col("x") + RANDOM.normal(size=120))
TABLE = "{{ config(materialized='table') }}"
FIT = {"unit": "id", "outcome": "y"}


@pytest.fixture
def engine():
    return "duckdb"


def predict(fitted, table="cohort"):
    return f"{{{{ mlstrat.predict('checkout.{table}', {fitted}) }}}}"


def test_models_fitted_side_by_side_score_as_in_python(project):
    project.load(pretest=PRETEST, cohort=USERS)
    line = {"learner": "ols", "degree": 2, "covariates": "x", "seed": 3}
    fits = {"trees": {"seed": "it's"}, "line": line}
    for name, arguments in fits.items():
        project.model(name, "fit", "pretest", TABLE, **FIT, **arguments)
        project.write(f"models/by_{name}.sql", TABLE + predict(f"ref('{name}')"))
    project.dbt("run")
    direct = "select *, mlstrat_predict('checkout.line', c) as score from checkout.cohort as c"
    project.write("models/in_sql.sql", TABLE + direct)
    project.write("models/by_name.sql", TABLE + predict("'checkout.line'"))
    project.dbt("run", "--select", "in_sql", "by_name")

    scored = {"by_trees": "trees", "by_line": "line", "in_sql": "line", "by_name": "line"}
    for table, name in scored.items():
        expected = USERS.with_columns(mls.fit(PRETEST, **FIT, **fits[name]).expr())
        assert_frame_equal(project.read(table).sort("id"), expected)
    assert project.read("line")["name"].to_list() == ["checkout.line"]


def test_a_retrained_model_scores_only_the_next_wave(project):
    project.model("fitted", "fit", "pretest", TABLE, **FIT, learner="ols")
    ephemeral = TABLE.replace("table", "ephemeral")
    project.write("models/scored.sql", ephemeral + predict("ref('fitted')"))
    project.write("models/plan.sql", "{{ mlstrat.enroll(ref('scored'), unit='id', seed=1) }}")
    waves = []
    for pretest, new in ((PRETEST, USERS[:60]), (PRETEST.with_columns(-pl.col("y")), USERS[60:])):
        project.load(pretest=pretest, cohort=USERS[: new["id"].max() + 1])
        project.dbt("run", "--full-refresh")
        model = mls.fit(pretest, **FIT, learner="ols")
        waves.append(mls.assign(new, unit="id", seed=1, score=model).drop("block"))
    expected = pl.concat(waves)
    assert_frame_equal(project.read("plan").sort("id")[expected.columns], expected)


def test_misuse_names_the_fix(project):
    project.load(pretest=PRETEST, cohort=USERS, has_score=USERS.with_columns(Score=1))
    project.model("fitted", "fit", "pretest", TABLE, **FIT, learner="ols")
    project.model("fit_view", "fit", "pretest", **FIT)
    project.model("no_outcome", "fit", "cohort", TABLE, **FIT)
    project.write("models/predict_view.sql", predict("ref('fitted')"))
    project.write("models/twice.sql", TABLE + predict("ref('fitted')", "has_score"))
    problems = project.problems("run")
    assert "Set materialized='table'" in problems["fit_view"]
    assert "Set materialized='table'" in problems["predict_view"]
    assert "no column" in problems["no_outcome"]
    assert "already has a column named Score" in problems["twice"]

    profile = Path("profiles.yml")
    profile.write_text(profile.read_text().replace("- module: mlstrat_sql.dbt_plugin", ""))
    assert "module: mlstrat_sql.dbt_plugin" in project.problems("run", "-s", "fitted")["fitted"]
