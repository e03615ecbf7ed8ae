"""mlstrat_fit and mlstrat_predict on real DuckDB databases."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import mlstrat_sql as mls
from mlstrat_sql.sql_functions.model_store import load_model, save_model
from mlstrat_sql.sql_functions.models import register_model_functions

FIT = "SELECT mlstrat_fit('m', '{}', unit := 'user_id', outcome := 'spend', learner := 'ols')"
SCORE = "SELECT DISTINCT mlstrat_predict('m', c) FROM one c"


def connect(path=":memory:", **options):
    connection = duckdb.connect(path, **options)
    register_model_functions(connection)
    if not options.get("read_only"):
        connection.execute("CREATE TABLE IF NOT EXISTS one AS SELECT 1 AS x")
    return connection


def constant(score):
    return mls.Model.from_sklearn(LinearRegression().fit([[0], [1]], [score, score]), "x")


def value(connection, query):
    ((only,),) = connection.execute(query).fetchall()
    return only


@pytest.fixture
def shop(customers):
    with connect() as connection:
        connection.from_arrow(customers.to_arrow()).create("history")
        yield connection


@pytest.mark.parametrize("learner", ["ols", "boosting"])
def test_sql_and_python_give_the_same_model_and_scores(shop, customers, learner):
    expected = mls.fit(customers, unit="user_id", outcome="spend", learner=learner, seed=7)
    shop.execute("SET TimeZone = 'America/Lima'")
    shop.execute("ALTER TABLE history ALTER city TYPE ENUM ('Zürich', 'Oslo', 'Lima', '')")
    shop.execute("CREATE VIEW shuffled AS FROM history ORDER BY spend")
    fit = f"""SELECT mlstrat_fit('m', 'shuffled', unit := 'user_id', outcome := 'spend',
        learner := '{learner}', seed := 7)"""
    assert value(shop, fit) == f"m: {expected}"
    assert load_model(shop, "m").to_bytes() == expected.to_bytes()
    scored = shop.execute("SELECT mlstrat_predict('m', c) AS score FROM history c").pl()
    assert scored["score"].equals(expected.predict(customers))


def test_many_rows_on_many_threads_keep_their_order(shop, customers, model):
    save_model(shop, "m", model)
    shop.execute("SET threads = 4")
    shop.execute("""CREATE TABLE cohort AS SELECT history.*, [range] AS unused
        FROM range(700), history ORDER BY range, user_id""")
    scored = shop.sql("SELECT mlstrat_predict('m', c) AS score FROM cohort c").pl()
    assert scored["score"].equals(pl.concat([model.predict(customers)] * 700))


@pytest.mark.parametrize("covariates", ["'visits'", "['visits']"])
def test_covariates_are_a_name_or_a_list(shop, covariates):
    shop.execute(FIT.format("history").replace("learner", f"covariates := {covariates}, learner"))
    stored = shop.execute("SELECT name, format_version, learner, covariates FROM mlstrat.models")
    assert stored.fetchall() == [("m", 1, "ols", ["visits"])]
    assert value(shop, "SELECT mlstrat_predict('m', c) > 0 FROM (SELECT 3 AS \"VISITS\") c")


def test_odd_names_are_only_names(tmp_path):
    connection = connect(tmp_path / 'it\'s a "shop".duckdb')
    connection.execute("""CREATE TABLE "my table" AS SELECT range AS unit, 2 * range AS outcome,
        range AS "^a$", range % 2 AS "*", 1 AS name, 1 AS seed, 1 AS pretest, 1 AS learner,
        1 AS covariates, uuid() AS id, to_months(range::INT % 3) AS wait FROM range(20)""")
    name = "'); DROP TABLE one; --"
    connection.execute(
        """SELECT mlstrat_fit(?, '"my table"', unit := 'unit', outcome := 'outcome',
        learner := 'ols')""",
        [name],
    )
    scored = connection.execute('SELECT mlstrat_predict(?, t) AS s FROM "my table" t', [name]).pl()
    np.testing.assert_allclose(scored["s"], 2 * np.arange(20), atol=1e-9)
    assert value(connection, "FROM one") == 1


@pytest.mark.parametrize("threads", [1, 4])
def test_fit_sees_temporary_tables_and_uncommitted_rows(tmp_path, threads):
    connection = connect(tmp_path / "shop.duckdb", config={"threads": threads})
    connection.execute("SET checkpoint_threshold = '1KB'; BEGIN; INSERT INTO one VALUES (1)")
    for slope, kind in enumerate(["TEMP TABLE", "TABLE"], start=1):
        connection.execute(f"""CREATE {kind} rows{slope} AS
            SELECT range AS user_id, range AS x, {slope} * range AS spend FROM range(20)""")
        connection.execute(FIT.format(f"rows{slope}"))
        assert value(connection, SCORE) == pytest.approx(slope)
    connection.execute("ROLLBACK")
    assert value(connection, SCORE) == pytest.approx(2)


def test_fit_runs_once(shop):
    class Counted(list):
        def tick(self, row: int) -> int:
            self.append(row)
            return row

    rows = Counted()
    shop.create_function("tick", rows.tick, side_effects=True)
    shop.execute(
        "CREATE TEMP VIEW counted AS SELECT tick(user_id) AS user_id, visits, spend FROM history"
    )
    shop.execute("SET enable_logging = true; SET logging_storage = 'memory'")
    fits = shop.execute(f"SELECT * FROM ({FIT.format('counted')} AS s FROM range(3)) WHERE s > ''")
    assert (len(fits.fetchall()), len(rows)) == (3, 400)
    saves = "SELECT count(*) FROM duckdb_logs WHERE starts_with(message, 'INSERT INTO')"
    assert value(shop, saves) == 1


def test_a_refit_by_anybody_is_seen_at_once(tmp_path):
    reader, writer = connect(tmp_path / "shop.duckdb"), connect(tmp_path / "shop.duckdb")
    save_model(writer, "m", constant(0))
    reader.execute(f"CREATE TEMP VIEW scores AS {SCORE}; PREPARE scoring AS {SCORE}")
    for score in (1, 2):
        save_model(writer, "m", constant(score))
        for query in ("EXECUTE scoring", SCORE, "FROM scores"):
            assert value(reader, query) == score
    assert value(reader, "SELECT count(*) FROM mlstrat.models") == 1
    writer.execute("DELETE FROM mlstrat.models")
    with pytest.raises(duckdb.Error, match="mlstrat: There is no model named m"):
        reader.execute(SCORE)


def test_a_prepared_statement_sees_a_refit_within_a_transaction():
    connection = connect()
    connection.execute(f"BEGIN; PREPARE scoring AS {SCORE}")
    for score in (1, 2, 3):
        save_model(connection, "m", constant(score))
        assert value(connection, "EXECUTE scoring") == score


def test_one_query_uses_one_fit(tmp_path):
    reader, writer = connect(tmp_path / "shop.duckdb"), connect(tmp_path / "shop.duckdb")
    save_model(writer, "m", constant(1))
    reader.execute("SELECT mlstrat_predict('m', c) FROM range(600000) c(x)")
    assert reader.fetchone() == (1,)
    save_model(writer, "m", constant(2))
    assert set(reader.fetchall()) == {(1,)}


def test_the_name_can_vary_by_row():
    connection = connect()
    for score in range(6):
        save_model(connection, str(score), constant(score))
    scored = connection.execute("SELECT mlstrat_predict(x % 6, c) FROM range(5000) c(x)")
    assert scored.fetchall() == [(x % 6,) for x in range(5000)]


def test_connections_save_and_score_at_once(tmp_path):
    connections = [connect(tmp_path / "shop.duckdb") for _ in range(3)]

    def work(connection):
        for score in range(5):
            save_model(connection, "m", constant(score))
        return value(connection, SCORE)

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(work, connections)) <= set(range(5))
    assert value(connections[0], SCORE) == 4


def test_functions_outlive_other_connections(tmp_path):
    first, second, third = (connect(tmp_path / "shop.duckdb") for _ in range(3))
    register_model_functions(second)
    save_model(first, "m", constant(5))
    first.close()
    del first, third
    gc.collect()
    assert value(second, SCORE) == 5


def test_a_stream_that_outlives_its_connection_fails_cleanly():
    connection = connect()
    save_model(connection, "m", constant(1))
    connection.execute("SET threads = 1")  # Or the reader may hear only that it was interrupted.
    stream = connection.execute("SELECT mlstrat_predict('m', c) FROM range(900000) c(x)").arrow()
    del connection
    gc.collect()
    with pytest.raises(OSError, match="mlstrat: The connection is gone"):
        stream.read_all()


@pytest.mark.parametrize("closed", [True, False])
def test_a_later_process_scores_from_a_read_only_file_called_mlstrat(tmp_path, closed):
    path = str(tmp_path / "mlstrat.duckdb")
    connection = connect(path)
    tree = DecisionTreeRegressor().fit([[0], [1]], [3, 4])
    save_model(connection, "m", mls.Model.from_sklearn(tree, "x"))
    assert value(connection, SCORE) == 4
    if closed:
        connection.close()
    else:
        del connection
        gc.collect()
    script = f"""if True:
        import duckdb, mlstrat_sql.sql_functions.models as models
        connection = duckdb.connect({path!r}, read_only=True)
        connection.execute("SET enable_progress_bar = false")
        print(connection.sql("FROM duckdb_functions() WHERE 'mlstrat' IN function_name").fetchall())
        models.register_model_functions(connection)
        print(connection.sql({SCORE!r}).fetchall())
    """
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"[]", b"[(4.0,)]"]
    with pytest.raises(duckdb.Error, match="mlstrat: The database mlstrat is read-only"):
        connect(path, read_only=True).execute(FIT.format("one"))


def test_models_belong_to_the_current_database(shop):
    save_model(shop, "m", constant(1))
    shop.execute("ATTACH ':memory:' AS other; USE other; CREATE TABLE one AS SELECT 1 AS x")
    shop.execute(FIT.format("memory.history"))
    assert load_model(shop, "m").learner == "ols"
    shop.execute("USE memory")
    assert value(shop, SCORE) == 1


def test_registering_never_ends_an_open_transaction():
    connection = duckdb.connect()
    connection.execute("BEGIN; CREATE TABLE one AS SELECT abs(-1) AS x")
    with pytest.raises(mls.InputError, match="Commit or roll back"):
        register_model_functions(connection)
    connection.execute("COMMIT")
    register_model_functions(connection)
    save_model(connection, "m", constant(1))
    assert value(connection, SCORE) == 1


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT mlstrat_predict('spend_modl', c) FROM history c", "Did you mean spend_model"),
        ("SELECT mlstrat_predict(NULL, c) FROM history c", "no model named"),
        ("SELECT mlstrat_predict('spend_model', visits) FROM history", "takes a whole row"),
        ("SELECT mlstrat_predict('spend_model', c) FROM (SELECT 1 AS visit) c", "mean visit?"),
        ("SELECT mlstrat_predict('spend_model', c) FROM texts c", "held numbers"),
        ("SELECT mlstrat_fit('m', 'history', unit := 'user_id')", "outcome := 'column'"),
        (FIT.format("history").replace("'m'", "NULL"), "name is text"),
        (FIT.format("history").replace("ols", "oles"), "Did you mean ols"),
        (FIT.format("history").replace("spend", "spent"), "Did you mean spend"),
        (f"CREATE VIEW v AS FROM history LIMIT 0; {FIT.format('v')}", "no rows|empty"),
        (f"CREATE VIEW v AS SELECT *, [1] AS tags FROM history; {FIT.format('v')}", "tags is of"),
        (
            f"UPDATE mlstrat.models SET model = 'x', digest = ''; {SCORE}".replace(
                "'m'", "'spend_model'"
            ),
            "not a saved",
        ),
    ],
)
def test_bad_input(shop, model, query, message):
    save_model(shop, "spend_model", model)
    shop.execute("CREATE VIEW texts AS SELECT * REPLACE (visits::TEXT AS visits) FROM history")
    with pytest.raises(duckdb.Error, match=f"mlstrat: .*({message})"):
        shop.execute(query).fetchall()
