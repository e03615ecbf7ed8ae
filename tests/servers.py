"""Real PostgreSQL and Spark servers on loopback, as fixtures. In CI a missing one is a failure."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

import mlstrat_sql as mls

ENGINES = [
    "duckdb",
    pytest.param("postgres", marks=pytest.mark.xdist_group("postgres")),
    pytest.param("spark", marks=pytest.mark.xdist_group("spark")),
]

# On tables of a few rows, Spark spends its time compiling and re-planning. These settings leave
# the optimizer's plan and the partitions as they are, and interpret the plan instead.
SPARK_INTERPRETED = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.maxPlanStringLength": "0",
    "spark.sql.ui.explainMode": "simple",
}


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed.")


@contextmanager
def running_postgres():
    """The port of a new server, whose superuser is postgres."""
    debian = os.pathsep.join(
        sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    )
    pg_ctl = shutil.which("pg_ctl") or shutil.which("pg_ctl", path=debian)
    require(pg_ctl and find_spec("psycopg"), "PostgreSQL or psycopg")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        as_owner = []
        if os.geteuid() == 0:  # PostgreSQL will not run as root.
            shutil.chown(folder, "postgres")
            as_owner = ["runuser", "-u", "postgres", "--"]

        def control(*arguments):
            command = [*as_owner, pg_ctl, "-D", f"{folder}/data", "-s", *arguments]
            subprocess.run(command, check=True, cwd=folder)

        control("init", "-o", "-U postgres -A trust -E UTF8 --no-locale --no-sync")
        control(
            "start", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off"
        )
        try:
            yield port
        finally:
            control("stop", "-m", "immediate")


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as port:
        yield port


@pytest.fixture
def postgres_url(postgres_server):
    """A new, empty database."""
    import psycopg

    server, name = f"postgresql://postgres@127.0.0.1:{postgres_server}", f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server}/{name}"


def spark_settings(folder):
    return {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        # The quick compiler alone gets a code cache of 48 MB, which Spark's generated code fills.
        "spark.driver.extraJavaOptions": (
            f"-Dderby.system.home={folder} -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m"
        ),
        "spark.driver.memory": "3g",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": f"{folder}/warehouse",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }


@pytest.fixture(scope="session")
def spark_session(tmp_path_factory):
    require(shutil.which("java") and find_spec("pyspark"), "Java or pyspark")
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = spark_settings(tmp_path_factory.mktemp("spark")) | {
        # With isolation, an executor asks the driver about every class in its generated code.
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.codegen.cache.maxEntries": "2000",
    }
    # One collector thread, and enough room from the start that it seldom runs.
    settings["spark.driver.extraJavaOptions"] += (
        " -XX:+UseSerialGC -Xms2g -Xmn1g -XX:MetaspaceSize=512m -XX:+UseTransparentHugePages"
    )
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


@pytest.fixture
def spark_backend(spark_session, request):
    """The session, emptied after each test."""
    import ibis

    spark_session.conf.unset("spark.sql.ansi.enabled")  # dbt turns it off for the whole session.
    for name, value in SPARK_INTERPRETED.items():
        if request.node.get_closest_marker("codegen"):
            spark_session.conf.unset(name)
        else:
            spark_session.conf.set(name, value)
    yield ibis.pyspark.connect(spark_session)
    for schema in spark_session.sql("SHOW DATABASES").collect():
        if schema[0] != "default":
            spark_session.sql(f"DROP DATABASE `{schema[0]}` CASCADE")
    for table in spark_session.sql("SHOW TABLES").collect():
        spark_session.sql(f"DROP TABLE `{table.tableName}`")


@pytest.fixture(params=ENGINES)
def any_warehouse(request, tmp_path):
    """An empty warehouse on each engine."""
    if request.param == "duckdb":
        target = tmp_path / "warehouse.duckdb"
    else:
        target = request.getfixturevalue(
            {"postgres": "postgres_url", "spark": "spark_backend"}[request.param]
        )
    with mls.connect(target) as warehouse:
        yield warehouse


def create_table(warehouse, name, frame):
    """Store a frame with its values exact, and give it back as an Ibis table."""
    engine = warehouse.engine
    with engine.dropping(engine.upload(frame)) as rows:
        engine.query(f"CREATE TABLE {engine.quote(name)} AS SELECT * FROM {rows}")
    return warehouse.table(name)


@pytest.fixture(params=ENGINES[:2])
def location(request, tmp_path):
    """Where another process can find an empty database with transactions."""
    if request.param == "duckdb":
        return str(tmp_path / "shop.duckdb")
    return request.getfixturevalue("postgres_url")
