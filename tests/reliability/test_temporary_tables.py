"""Nothing is left in a warehouse, and nothing goes that the user can still read."""

import gc
import itertools
import logging
import pickle
from contextlib import contextmanager, suppress
from datetime import date

import duckdb
import ibis
import polars as pl
import pytest
from click.testing import CliRunner
from leftovers import COHORT, TEMPORARY, temporary

import mlstrat_sql as mls
from mlstrat_cli import main

DEAL = {"unit": "id", "seed": 1, "score": "x"}


def collected(warehouse):
    gc.collect()
    return temporary(warehouse)


def test_operations_and_refusals_leave_nothing(warehouse, model):
    cohort = warehouse.table("cohort")
    events = COHORT.select("id", day=date(2026, 1, 1))
    mls.unit_table(cohort, events, unit="id", time="day", as_of="2026-02-01", lookback=40)
    mls.assign(cohort, unit="id", seed=1, score=model)
    mls.analyze(mls.assign(cohort, **DEAL), unit="id", metrics="y", covariates="x", method="lasso")
    experiment = warehouse.design("a", cohort=cohort, unit="id", score=model)
    experiment.analyze(COHORT, metrics="y")
    with pytest.raises(mls.InputError, match="repeats"):
        mls.assign(cohort.union(cohort), unit="id", seed=1, score=model)
    with pytest.raises(mls.InputError, match="repeats"):
        experiment.analyze(pl.concat([COHORT, COHORT]), metrics="y")
    assert collected(warehouse) == []


def test_a_result_lasts_while_an_expression_or_a_view_reads_it(warehouse):
    cohort, backend = warehouse.table("cohort"), warehouse.engine.backend
    treated = mls.assign(cohort, **DEAL).filter(ibis._.arm == "treatment").join(cohort, "id")
    assert len(collected(warehouse)) == 1
    assert treated.count().execute() == 30

    backend.create_view("treated", treated)
    del treated
    assert len(collected(warehouse)) == 1
    assert warehouse.sql("SELECT * FROM treated").height == 30

    backend.drop_view("treated")
    assert collected(warehouse) == []


def test_a_result_whose_name_was_taken_lasts_as_long_as_the_connection(warehouse):
    name = mls.assign(warehouse.table("cohort"), **DEAL).get_name()
    assert len(collected(warehouse)) == 1
    text = str(ibis.to_sql(mls.assign(warehouse.table("cohort"), **DEAL)))
    gc.collect()
    assert warehouse.sql(text).height == 60
    assert len(collected(warehouse)) == 2
    assert warehouse.sql(f"SELECT * FROM {name}").height == 60


def test_what_reads_a_result_without_holding_it_keeps_it(warehouse):
    def result():
        return mls.assign(warehouse.table("cohort"), **DEAL)

    held, unbound = result(), result().unbind()
    by_name = warehouse.table(held.op().name)
    del held
    assert len(collected(warehouse)) == 2
    assert len(by_name.execute()) == len(ibis.get_backend(by_name).execute(unbound)) == 60
    if warehouse.engine.dialect == "postgres":  # On DuckDB, any statement ends a stream.
        stream = result().to_pyarrow_batches()
        assert len(collected(warehouse)) == 3
        assert stream.read_all().num_rows == 60


def test_a_result_and_its_backend_are_ordinary_ibis_objects(warehouse, location):
    plan = mls.assign(warehouse.table("cohort"), **DEAL)
    assert pickle.loads(pickle.dumps(plan)).schema() == plan.schema()
    list_tables = ibis.get_backend(mls.connect(location).table("cohort")).list_tables
    gc.collect()
    assert "cohort" in list_tables()


def test_a_rollback_does_not_bring_a_result_back(warehouse):
    mls.assign(warehouse.table("cohort"), **DEAL)
    warehouse.engine.connection.execute("BEGIN")
    assert len(collected(warehouse)) == 1
    warehouse.engine.connection.execute("ROLLBACK")
    assert collected(warehouse) == []


def test_a_stream_outlives_its_result():
    with mls.connect(duckdb.connect()) as warehouse:
        warehouse.sql("CREATE TABLE cohort AS SELECT range AS id, id AS x FROM range(200000)")
        batches = mls.assign(warehouse.table("cohort"), **DEAL).to_pyarrow_batches(chunk_size=1000)
        gc.collect()
    assert sum(map(len, batches)) == 200_000


@pytest.mark.parametrize("reads_variables", [True, False])
def test_a_relation_lasts_while_another_or_a_view_reads_it(model, reads_variables):
    connection = duckdb.connect(config={"python_enable_replacements": reads_variables})
    connection.from_arrow(COHORT.to_arrow()).create("cohort")

    def after_a_call():
        gc.collect()
        mls.fit(connection.table("cohort"), unit="id", outcome="y", learner="ols")
        return len(connection.sql(TEMPORARY["duckdb"]).fetchall())

    plan = mls.assign(connection.table("cohort"), unit="id", seed=1, score=model)
    treated = plan.filter("arm = 'treatment'")
    del plan
    assert (after_a_call(), len(treated)) == (1, 30)
    treated.create_view("in_treatment")
    del treated
    assert (after_a_call(), len(connection.sql("FROM in_treatment"))) == (1, 30)
    connection.execute("DROP VIEW in_treatment")
    after_a_call()  # DuckDB lets go of a dropped view a statement later.
    assert after_a_call() == (0 if reads_variables else 1)


@contextmanager
def interrupted_at(number):
    """Ctrl-C just before that statement, which the product logs first."""
    log, count = logging.getLogger("mlstrat_sql"), itertools.count()

    def interrupt(record):
        if next(count) == number:
            raise KeyboardInterrupt

    log.addFilter(interrupt)
    log.setLevel("DEBUG")
    try:
        yield
    finally:
        log.removeFilter(interrupt)
        log.setLevel("NOTSET")


def test_a_design_stopped_at_any_statement_is_whole_or_absent(warehouse, model):
    stored = "SELECT 1 AS one FROM information_schema.tables WHERE table_schema = 'mlstrat'"
    for number in itertools.count():
        with suppress(KeyboardInterrupt), interrupted_at(number):
            warehouse.design("a", cohort="cohort", unit="id", score=model)
        assert temporary(warehouse) == []
        assert not warehouse.engine.in_transaction()
        if len(warehouse.sql(stored)):
            break
    assert number > 10
    assert warehouse.experiments().select("name", "units").rows() == [("a", 60)]


def test_functions_leave_the_database_with_their_connection(tmp_path):
    own = duckdb.connect(tmp_path / "shop.duckdb")
    functions = "FROM duckdb_functions() WHERE 'mlstrat' IN function_name"
    with mls.connect(tmp_path / "shop.duckdb"):
        assert len(own.sql(functions)) > 0
    assert len(own.sql(functions)) == 0


def test_a_failed_command_leaves_a_new_database_only_if_it_holds_something(tmp_path):
    def fail(name, script):
        assert CliRunner().invoke(main, ["sql", str(tmp_path / name), script]).exit_code == 2

    duckdb.connect(tmp_path / "empty.duckdb").close()
    fail("empty.duckdb", "FROM users")
    fail("typo.duckdb", "FROM users")
    fail("new.duckdb", "CREATE TABLE orders AS SELECT 1; FROM users")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty.duckdb", "new.duckdb"]
