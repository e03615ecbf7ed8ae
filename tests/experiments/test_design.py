import re
import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from servers import create_table
from sklearn.linear_model import Ridge

import mlstrat_sql as mls

FITTED = {
    "cohort": "users",
    "pretest": "history",
    "unit": "id",
    "outcome": "spend",
    "learner": "ols",
}


@pytest.fixture
def shop(duck, users, history):
    create_table(duck, "users", users[:40])
    create_table(duck, "history", history)
    return duck


@pytest.mark.parametrize(
    "same", [{}, {"unit": "ID", "seed": "a", "block_size": 4}, {"weights": (50, 50), "within": []}]
)
def test_repeating_a_design_changes_nothing(shop, read, same):
    before, listed = read(shop.design("a", **FITTED)), shop.experiments()
    shop.sql("INSERT INTO users (id) VALUES (1000); DROP TABLE history")
    assert_frame_equal(read(shop.design("a", **FITTED | same)), before)
    assert_frame_equal(shop.experiments(), listed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1, "block_size": 2}, "seed is 'a', not '1'; block_size is 4, not 2"),
        ({"arms": ["Control", "treatment"]}, "arms is ['control', 'treatment'], not ['Control',"),
        ({"weights": [3, 1]}, "weights is [1, 1], not [3, 1]"),
        ({"within": "region"}, "within is [], not ['region']"),
        ({"cluster": "school"}, "cluster is None, not 'school'"),
        ({"cohort": "history"}, "cohort is 'users', not 'history'"),
        ({"covariates": "visits"}, "covariates is None, not ['visits']"),
        ({"learner": Ridge(alpha=2)}, "learner is 'ols', not 'Ridge(alpha=2)'"),
        ({"pretest": None, "outcome": None, "learner": "auto"}, "outcome is 'spend', not None"),
    ],
)
def test_another_design_is_refused(shop, change, message):
    shop.design("a", **FITTED)
    with pytest.raises(mls.InputError, match=f"a already exists .*{re.escape(message)}"):
        shop.design("a", **FITTED | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"score": "before"}, "pretest and score each say"),
        ({"score": None}, "pretest and score each say"),
        ({"pretest": None}, "outcome is for fitting"),
        ({"outcome": None}, "outcome must be the name"),
        ({"covariates": "only_in_the_past"}, "The cohort needs every covariate"),
        ({"cohort": "user"}, "no table or file user. Did you mean users?"),
        ({"cohort": "(select 1 as id)"}, "no table or file"),
        ({"unit": "di"}, "no column di"),
        ({"block_size": 3}, "cannot be split"),
    ],
)
def test_a_faulty_design_stores_nothing(shop, change, message):
    with pytest.raises(mls.InputError, match=message):
        shop.design("a", **FITTED | change)
    assert shop.sql("FROM duckdb_tables() WHERE temporary OR schema_name = 'mlstrat'").is_empty()


def test_an_experiment_keeps_its_own_model(shop, users, history, read):
    def refit(covariate):
        model = mls.fit(history, unit="id", outcome="spend", covariates=covariate, learner="ols")
        shop.save_model("m", model)
        return model

    first = refit("before")
    shop.design("named", cohort="users", unit="id", model="m")
    shop.design("given", cohort="users", unit="id", score=first)
    second = refit("visits")
    experiment = shop.design("named", cohort="users", unit="id", model="m")
    experiment.enroll(users)
    assert read(experiment)["score"].equals(first.predict(users))
    shop.design("given", cohort="users", unit="id", score=first)
    with pytest.raises(mls.InputError, match="model is 'sha256:"):
        shop.design("given", cohort="users", unit="id", score=second)


def test_tables_of_every_kind(shop, users, tmp_path, read):
    users[:40].write_csv(path := tmp_path / "users.csv")
    shop.sql('CREATE SCHEMA "my shop"; CREATE VIEW "my shop"."a.b" AS FROM users')
    rows = users[:40]
    kinds = [rows, rows.lazy(), rows.to_pandas(), rows.to_arrow(), path, str(path), 'my shop."a.b"']
    kinds += [shop.table("users"), shop.connection.table("users")]
    expected = mls.assign(rows, unit="id", score="before", seed=1)
    for number, cohort in enumerate(kinds):
        experiment = shop.design(str(number), cohort=cohort, unit="id", score="before", seed=1)
        assert_frame_equal(read(experiment)[expected.columns], expected)
        assert (experiment.model, experiment.enroll(cohort)) == (None, 0)


def test_names_that_look_alike_stay_apart(warehouse, users):
    names = ["a", "A", "a ", "値", '"; --', "x" * 200 + "1", "x" * 200 + "2"]
    for size, name in enumerate(names):
        warehouse.design(name, cohort=users[:size], unit="id", score=None)
    listed = warehouse.experiments()["name", "units"].rows()
    assert listed == sorted((name, size) for size, name in enumerate(names))
    for name in ("", None, 3, "a\0"):
        with pytest.raises(mls.InputError, match="name is text"):
            warehouse.experiment(name)
    with pytest.raises(mls.InputError, match="no experiment named aa"):
        warehouse.drop_experiment("aa")


def test_a_handle_does_not_follow_its_name_to_a_new_experiment(shop):
    old = shop.design("a", **FITTED)
    shop.drop_experiment("a")
    shop.design("a", **FITTED)
    with pytest.raises(mls.InputError, match="dropped since it was opened"):
        old.analyze("history", metrics="spend")


def test_a_read_only_file_can_be_analysed(tmp_path, users, spend):
    design = {"cohort": users, "unit": "id", "score": "before"}
    with mls.connect(tmp_path / "mlstrat.duckdb") as warehouse:
        expected = warehouse.design("a", **design).analyze(spend, metrics="spend")
    with mls.connect(tmp_path / "mlstrat.duckdb", read_only=True) as warehouse:
        experiment = warehouse.design("a", **design)
        assert experiment.assignments.count().execute() == users.height
        assert_frame_equal(experiment.analyze(spend, metrics="spend"), expected)
        with pytest.raises(mls.InputError, match="mlstrat is read-only"):
            experiment.enroll(users.with_columns(pl.col("id") + 1))


def test_a_file_that_another_process_holds(tmp_path):
    path = tmp_path / "shop.duckdb"
    hold = (
        "import duckdb, sys; c = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(mls.InputError, match=r"shop\.duckdb is open in another process"):
            mls.connect(path)
