import duckdb
import pytest
from plain_sql import macro_call
from polars.testing import assert_frame_equal
from servers import create_table

import mlstrat_sql as mls

DESIGN = """SELECT mlstrat_design('it''s', cohort := 'cohort', pretest := 'history', unit := 'id',
    outcome := 'spend', learner := 'ols', arms := {'a': 2, 'b': 1}, within := 'region')"""


@pytest.mark.parametrize("file", ["mlstrat.duckdb", "my 'shop'.duckdb"])
def test_sql_writes_what_python_would_and_any_client_reads_it(
    tmp_path, duck, users, history, spend, read, file
):
    design = {"outcome": "spend", "learner": "ols", "arms": {"a": 2, "b": 1}, "within": "region"}
    expected = duck.design("it's", cohort=users[:60], pretest=history, unit="id", **design)
    expected.enroll(users)
    with mls.connect(tmp_path / file) as warehouse:
        warehouse.install()
        for name, rows in {"users": users, "history": history, "spend": spend}.items():
            create_table(warehouse, name, rows)
        warehouse.sql("CREATE TEMP VIEW cohort AS FROM users WHERE id < 60")
        warehouse.sql(f"{DESIGN}; {DESIGN}")
        assert warehouse.sql("SELECT mlstrat_enroll('it''s', 'users')").item() == 60
        warehouse.design("it's", cohort="cohort", pretest="history", unit="id", **design)

    (tmp_path / file).rename(moved := tmp_path / "moved.duckdb")
    with duckdb.connect(moved, read_only=True) as client:
        stored = client.sql("FROM mlstrat_assignments('it''s') ORDER BY id").pl()
        result = client.sql("FROM mlstrat_experiment_analyze('it''s', 'spend', metrics := 'spend')")
        assert_frame_equal(stored.drop("assigned_at"), read(expected).drop("assigned_at"))
        assert_frame_equal(result.pl(), expected.analyze(spend, metrics="spend"))


def test_a_cohort_keeps_its_types_and_may_have_any_column_names(duck):
    duck.sql("""
        CREATE TABLE users AS SELECT uuid() AS id, range::HUGEINT AS name, 1.50 AS cohort,
            INTERVAL 1 MONTH AS pretest, {'a': [1]} AS given
        FROM range(5000)""")
    duck.sql("SELECT mlstrat_design('a', 'users', unit := 'id', score := NULL)")
    stored = "SELECT id, name, cohort, pretest, given FROM mlstrat_assignments('a')"
    assert_frame_equal(duck.sql(f"DESCRIBE {stored}"), duck.sql("DESCRIBE users"))
    assert duck.sql(f"FROM users EXCEPT {stored}").is_empty()
    duck.sql("DELETE FROM users")
    assert duck.sql("SELECT mlstrat_enroll('a', 'users')").item() == 0


def test_refitting_a_named_model_changes_no_experiment(duck, users, history, read):
    create_table(duck, "users", users)
    create_table(duck, "history", history)
    job = """
        SELECT mlstrat_fit('m', 'history', unit := 'id', outcome := 'spend', learner := 'ols',
            covariates := '{}');
        SELECT mlstrat_design('a', 'users', unit := 'id', model := 'm')"""
    duck.sql(job.format("before"))
    duck.sql(job.format("visits"))
    assert duck.experiment("a").model.covariates == ["before"]


def test_refusals_and_dropping(duck, users):
    create_table(duck, "users", users)
    for name in "ab":
        duck.sql(f"SELECT mlstrat_design('{name}', 'users', unit := 'id', score := 'before')")
    with pytest.raises(mls.InputError, match="score is 'before', not 'visits'"):
        duck.sql("SELECT mlstrat_design('a', 'users', unit := 'id', score := 'visits')")
    duck.sql("SELECT mlstrat_drop_experiment('a')")
    for query in (
        "FROM mlstrat_assignments('a')",
        "FROM mlstrat_experiment_analyze('a', 'users', metrics := 'visits')",
        "SELECT mlstrat_enroll('a', 'users')",
    ):
        with pytest.raises(mls.InputError, match=r"^There is no experiment named a\."):
            duck.sql(query)
    assert duck.sql("FROM mlstrat_assignments('b')").height == users.height
    assert duck.sql("SELECT name FROM mlstrat.experiments").item() == "b"


@pytest.mark.parametrize("name", ["shop.users", 'shop."a.""b"', "memory.shop.two words"])
def test_a_table_name_means_the_same_everywhere(duck, name):
    duck.sql("CREATE SCHEMA shop")
    for size, table in enumerate(["users", '"a.""b"', '"two words"'], 4):
        duck.sql(f"CREATE TABLE shop.{table} AS SELECT range AS id FROM range({size})")
    arguments = {"unit": "id", "seed": "a", "score": None}
    plan = duck.sql(f"FROM {macro_call('assign', name, arguments)}").sort("id")
    assert_frame_equal(duck.sql(mls.to_sql("assign", name, **arguments)).sort("id"), plan)
    assert duck.design("a", cohort=name, **arguments).assignments.count().execute() == plan.height
