"""A password shows in no message, traceback, log or stored design."""

import traceback

import duckdb
import psycopg
import pytest
from click.testing import CliRunner
from leftovers import COHORT

import mlstrat_sql as mls
from mlstrat_cli import main
from mlstrat_sql.errors import without_passwords

PARTS = ("hunter", "2x9")
PASSWORD = "".join(PARTS)


def assert_hidden(text):
    assert not any(part in text for part in PARTS), text


def failure(call, *arguments, kind=mls.InputError, **keywords):
    with pytest.raises(kind) as raised:
        call(*arguments, **keywords)
    return repr(raised.value) + "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://ann:a@b c@db/shop", "postgresql://ann:***@db/shop"),
        ("postgresql://db/shop?password=a&port=1", "postgresql://db/shop?password=***&port=1"),
        (r"user=ann password = 'a \' b' port=1", "user=ann password = *** port=1"),
        (r"sslpassword=a\ b port=1", "sslpassword=*** port=1"),
        (
            "pyspark://?spark.hadoop.fs.s3a.secret.key=a",
            "pyspark://?spark.hadoop.fs.s3a.secret.key=***",
        ),
        ("ALTER ROLE ann PASSWORD 'it''s'", "ALTER ROLE ann PASSWORD ***"),
        ("password=ab&cd port=1", "password=*** port=1"),
        ("(TOKEN 'a', PASSWORD\nE'b')", "(TOKEN ***, PASSWORD\n***)"),
        ('{"password": "a b", "port": 1}', '{"password": ***, "port": 1}'),
        ("password='" + "\\" * 1001, "password=***"),
        ("where secretary = 1 and password_resets = 0", None),
        ("select 'https://a.test:8080/x' where email like '%@b.test'", None),
        ("The table has no column password. Did you mean passed?", None),
    ],
)
def test_each_spelling_is_hidden(text, shown):
    assert without_passwords(text) == (shown or text)


@pytest.mark.xdist_group("postgres")
@pytest.mark.parametrize(
    ("target", "kind"),
    [
        ("postgresql://nobody:{0}{1}@{server}/shop", psycopg.OperationalError),
        ("postgresql://nobody@{server}/shop?password={0}{1}", psycopg.OperationalError),
        ("postgresql://postgres:{0}{1}@{server}/shop?mistyped=1", psycopg.ProgrammingError),
        # These would be read as the server's address and a database.
        ("postgresql://postgres:{0}@{server}/{1}@{server}/shop", mls.InputError),
        ("postgresql://{server}/{0}{1}@{server}/shop", mls.InputError),
        ("postgresql:/postgres:{0}{1}@{server}/shop", mls.InputError),
        ("postgres_user:{0}{1}@{server}/shop", mls.InputError),
        ("host=127.0.0.1 port={port} password={0}{1}", mls.InputError),
    ],
)
def test_a_failed_login(postgres_server, target, kind):
    target = target.format(*PARTS, server=f"127.0.0.1:{postgres_server}", port=postgres_server)
    assert_hidden(failure(mls.connect, target, kind=kind))
    result = CliRunner().invoke(main, ["experiments", "--db", target])
    assert result.exit_code == (1 if kind is psycopg.OperationalError else 2)
    assert_hidden(result.output)


@pytest.mark.xdist_group("postgres")
def test_a_whole_experiment(postgres_url, caplog, tmp_path):
    caplog.set_level("DEBUG", "mlstrat_sql")
    url = postgres_url.replace("@", f":{PASSWORD}@")
    with mls.connect(url) as warehouse:
        experiment = warehouse.design("a", cohort=COHORT, unit="id", score="x")
        experiment.report(path=tmp_path / "design.html")
        shown = [warehouse, experiment, experiment.assignments, warehouse.experiments().rows()]
        assert_hidden(repr(shown) + (tmp_path / "design.html").read_text())
        assert_hidden(failure(warehouse.design, "b", cohort=url, unit="id"))
        assert_hidden(failure(warehouse.table, url))
        assert_hidden(failure(mls.assign, url, unit="id", seed=1))
    assert "create table" in caplog.text
    assert_hidden(caplog.text)


def test_the_users_own_sql(caplog):
    caplog.set_level("DEBUG", "mlstrat_sql")
    statement = f"SELECT 'password={PASSWORD * 20}' FROM FROM"
    shown = failure(mls.connect().sql, statement, kind=duckdb.Error)
    assert "password=***" in caplog.text
    assert_hidden(shown + caplog.text)
