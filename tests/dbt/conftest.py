"""dbt projects on real engines. dbt runs in this process, and so shares its Spark session."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import duckdb
import pytest
from dbt.adapters.duckdb import DuckDBConnectionManager
from dbt.cli.main import dbtRunner
from dbt_common.tests import enable_test_caching
from servers import ENGINES

import mlstrat_sql as mls
from mlstrat_sql.engines.duckdb import DuckDB

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "dbt_shop"
SCHEMA = "checkout"

enable_test_caching()  # Each text of Jinja is parsed once, instead of once in every project.


class Project:
    """A project in the working directory, with the example's profile."""

    def __init__(self, engine, target):
        self.engine, self._target = engine, target
        shutil.copy(EXAMPLE / "profiles.yml", ".")
        self.write("dbt_project.yml", {"name": "shop", "profile": "shop"})
        self.install({"local": str(ROOT)})

    def install(self, package):
        self.write("packages.yml", {"packages": [package]})
        self.dbt("deps")

    def copy_example(self):
        local = shutil.ignore_patterns("package*.yml", "dbt_packages", "target", "*.duckdb*")
        shutil.copytree(EXAMPLE, ".", ignore=local, dirs_exist_ok=True)

    def write(self, path, content):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(content if isinstance(content, str) else json.dumps(content))

    def model(self, name, macro, table, before="", after="", **arguments):
        """A model that calls one macro on a table, between two pieces of text."""
        keywords = "".join(f", {key}={value!r}" for key, value in arguments.items())
        call = f"{{{{ mlstrat.{macro}('{SCHEMA}.{table}'{keywords}) }}}}"
        self.write(f"models/{name}.sql", f"{before}\n{call}\n{after}")

    def problems(self, *arguments):
        """Run dbt. The message of each node that did not succeed, by name."""
        flags = ["--target", self.engine, "--quiet"]
        if "parse" not in arguments:
            flags.append("--no-write-json")  # The manifest is large, and only parse is run for it.
        outcome = dbtRunner().invoke([*arguments, *flags])
        DuckDBConnectionManager.close_all_connections()
        if outcome.exception:
            return {"project": str(outcome.exception)}
        results = getattr(outcome.result, "results", [])
        return {r.node.name: r.message for r in results if r.status not in ("success", "pass")}

    def dbt(self, *arguments):
        assert self.problems(*arguments) == {}

    @contextmanager
    def _connected(self):
        if self.engine == "duckdb":  # mls.connect would define every macro, for each query.
            with duckdb.connect(self._target) as connection:
                yield DuckDB(connection)
        else:
            with mls.connect(self._target) as warehouse:
                yield warehouse.engine

    def sql(self, query):
        with self._connected() as engine:
            return engine.query(query)

    def read(self, name):
        return self.sql(f"select * from {SCHEMA}.{name}")

    def load(self, **frames):
        with self._connected() as engine:
            engine.query(f"create schema if not exists {SCHEMA}")
            for name, frame in frames.items():
                engine.query(f"drop table if exists {SCHEMA}.{name}")
                with engine.dropping(engine.upload(frame)) as rows:
                    engine.query(f"create table {SCHEMA}.{name} as select * from {rows}")

    def tables(self):
        if self.engine == "spark":
            return set(self.sql(f"show tables in {SCHEMA}").filter(isTemporary=False)["tableName"])
        listed = f"select table_name from information_schema.tables where table_schema = '{SCHEMA}'"
        return set(self.sql(listed)["table_name"])


@pytest.fixture(params=ENGINES)
def engine(request):
    """Every engine, unless a test has its own parameter of this name."""
    return request.param


@pytest.fixture
def project(engine, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = tmp_path / "shop.duckdb"
    if engine == "spark":
        target = request.getfixturevalue("spark_backend")
    elif engine == "postgres":
        target = request.getfixturevalue("postgres_url")
        url = urlsplit(target)
        variables = {"HOST": url.hostname, "PORT": url.port, "USER": url.username}
        for name, value in (variables | {"DATABASE": url.path[1:]}).items():
            monkeypatch.setenv(f"PG{name}", str(value))
    return Project(engine, target)
