"""How each surface runs a job. `work` loads the tables, and returns the call to be timed."""

import json
import os
import subprocess
import sys
import uuid
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl

import mlstrat_sql as mls

ROOT = Path(__file__).parents[2]
STORED = ("design", "enroll", "stored analyze")
ADDS_COLUMNS = ("unit_table", "assign", "predict")
IN_PLAIN_SQL = ("unit_table", "assign", "check", "analyze", "randomization_test")


class Surface:
    """One data set, as a surface sees it. `name` is that of its model and its experiment."""

    warms_up = True

    def __init__(self, data, server):
        self.data, self.name = data, f"matrix_{uuid.uuid4().hex[:8]}"

    @staticmethod
    def offers(job):
        return True

    def tidy(self):
        """Free what the last run made."""

    def close(self):
        pass


class Python(Surface):
    def work(self, job):
        tables = [self.table(name) for name in job.tables]
        return partial(self._run, job, tables)

    def _run(self, job, tables):
        match job.operation:
            case "fit":
                self.model = mls.fit(*tables, **job.arguments)
            case "predict":
                self.model.predict(*tables)
            case "design":
                self.experiment = self.warehouse.design(
                    self.name, cohort=tables[0], **job.arguments
                )
            case "enroll":
                self.experiment.enroll(*tables)
            case "stored analyze":
                self.experiment.analyze(*tables, **job.arguments)
            case operation:
                score = {"score": self.model} if job.needs else {}
                self.result = getattr(mls, operation)(*tables, **job.arguments, **score)


class Polars(Python):
    @staticmethod
    def offers(job):
        return job.operation not in STORED

    def table(self, name):
        return pl.read_parquet(self.data.parquet(name))

    def tidy(self):
        self.result = None


class Ibis(Python):
    def __init__(self, data, server):
        super().__init__(data, server)
        self.warehouse, self.result = self.connect(server), None

    def connect(self, server):
        return mls.connect(self.data.database)

    def table(self, name):
        self.data.write(name)
        return self.warehouse.table(name)

    def tidy(self):
        if hasattr(self.result, "get_name"):
            self.warehouse.engine.drop(self.result.op().name)
        self.result = None

    def close(self):
        self.warehouse.close()


class Postgres(Ibis):
    def connect(self, server):
        return mls.connect(server)

    def table(self, name):
        table = f"{self.data.name}_{name}"
        if table not in self.warehouse.engine.backend.list_tables():
            engine, rows = self.warehouse.engine, pl.read_parquet(self.data.parquet(name))
            with engine.dropping(engine.upload(rows)) as uploaded:
                engine.query(f"CREATE TABLE {table} AS TABLE {uploaded}; ANALYZE {table}")
        return self.warehouse.table(table)


class Spark(Ibis):
    warms_up = False  # Beside its own start, Python's is nothing.

    def connect(self, server):
        import ibis

        return mls.connect(ibis.pyspark.connect(_spark_session(self.data.folder)))

    def table(self, name):
        rows = _spark_session(self.data.folder).read.parquet(str(self.data.parquet(name)))
        rows.createOrReplaceTempView(name)
        return self.warehouse.table(name)


class Macros(Ibis):
    @staticmethod
    def offers(job):
        is_two_calls = job.operation == "assign" and job.needs
        return not (job.is_learned or job.operation == "report" or is_two_calls)

    def work(self, job):
        for name in job.tables:
            self.data.write(name)
        tables, name = ", ".join(map(repr, job.tables)), repr(self.name)
        keywords = "".join(f', "{key}" := {value!r}' for key, value in job.arguments.items())
        query = {
            "fit": f"SELECT mlstrat_fit({name}, {tables}{keywords})",
            "predict": f"SELECT *, mlstrat_predict({name}, c) AS score FROM cohort c",
            "design": f"SELECT mlstrat_design({name}, cohort := {tables}{keywords})",
            "enroll": f"SELECT mlstrat_enroll({name}, {tables})",
            "stored analyze": f"FROM mlstrat_experiment_analyze({name}, {tables}{keywords})",
        }.get(job.operation, f"FROM mlstrat_{job.operation}({tables}{keywords})")
        if job.operation in ADDS_COLUMNS:
            query = f"CREATE TEMP TABLE made AS {query}"
        return partial(self.warehouse.sql, query)

    def tidy(self):
        self.warehouse.sql("DROP TABLE IF EXISTS made")


class Dbt(Surface):
    """`dbt run` of one model on DuckDB, in a process that has already parsed the project."""

    @staticmethod
    def offers(job):
        is_plain = job.operation in IN_PLAIN_SQL and not (job.is_learned or job.needs)
        return is_plain or job.operation in ("fit", "predict", "design")

    def __init__(self, data, server):
        from dbt.cli.main import dbtRunner

        from cells.jobs import jobs

        super().__init__(data, server)
        os.environ["DO_NOT_TRACK"] = "1"
        self._project = data.folder / self.name
        self._jobs = [job for job in jobs(data).values() if self.offers(job)]
        target = {"type": "duckdb", "path": str(data.database), "schema": self.name}
        target["plugins"] = [{"module": "mlstrat_sql.dbt_plugin"}]
        settings = {"+materialized": "table", "+meta": {"mlstrat_reassign": True}}
        files = {
            "profiles.yml": json.dumps({"shop": {"target": "shop", "outputs": {"shop": target}}}),
            "dbt_project.yml": json.dumps({"name": "shop", "profile": "shop", "models": settings}),
            "packages.yml": json.dumps({"packages": [{"local": str(ROOT)}]}),
            **{f"models/{self._model(job)}.sql": self._call(job) for job in self._jobs},
        }
        (self._project / "models").mkdir(parents=True)
        for name, text in files.items():
            (self._project / name).write_text(text)
        self._runner = dbtRunner()
        self._dbt("deps")
        self._runner = dbtRunner(self._dbt("parse"))

    def work(self, job):
        for name in job.tables:
            self.data.write(name)
        return partial(self._dbt, "run", "--select", self._model(job))

    def tidy(self):
        from dbt.adapters.duckdb import DuckDBConnectionManager

        DuckDBConnectionManager.close_all_connections()

    def _model(self, job):
        return "fitted" if job.operation == "fit" else f"job_{self._jobs.index(job)}"

    def _call(self, job):
        given = [repr(f"main.{name}") for name in job.tables]
        given += ["ref('fitted')"] if job.needs else []
        given += [f"{key}={value!r}" for key, value in job.arguments.items()]
        macro = "enroll" if job.operation == "design" else job.operation
        return f"{{{{ mlstrat.{macro}({', '.join(given)}) }}}}"

    def _dbt(self, *arguments):
        folders = ["--project-dir", str(self._project), "--profiles-dir", str(self._project)]
        outcome = self._runner.invoke([*arguments, *folders, "--quiet"])
        if not outcome.success:
            raise RuntimeError(outcome.exception or outcome.result.results[0].message)
        return outcome.result


class Command(Surface):
    """A new process for each call, on Parquet files."""

    warms_up = False

    def work(self, job):
        stem = str(self.data.folder / self.name)
        files = [str(self.data.parquet(name)) for name in job.tables]
        database = ["--db", f"{stem}.duckdb"]
        words = {
            "design": ["design", self.name, "--cohort", *files, *database],
            "enroll": ["enroll", self.name, *files, *database],
            "stored analyze": ["analyze", *files, "--experiment", self.name, *database],
        }.get(job.operation, [job.operation.replace("_", "-"), *files])
        for key, value in job.arguments.items():
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            words += [f"--{key.replace('_', '-')}", text]
        words += ["--model", f"{stem}.model"] if job.needs == "fit" else []
        words += ["-o", f"{stem}.html"] if job.operation == "report" else []
        suffixes = {"fit": "model"} | dict.fromkeys(ADDS_COLUMNS, "parquet")
        if job.operation in suffixes:
            words += ["-o", f"{stem}.{suffixes[job.operation]}", "--overwrite"]
        return partial(self._run, [str(Path(sys.executable).with_name("mlstrat")), *words])

    def _run(self, words):
        finished = subprocess.run(words, capture_output=True, text=True, check=False)
        if finished.returncode:
            raise (mls.InputError if finished.returncode == 2 else RuntimeError)(finished.stderr)


SURFACES = {
    "polars": Polars,
    "ibis": Ibis,
    "macros": Macros,
    "dbt": Dbt,
    "command": Command,
    "postgres": Postgres,
    "spark": Spark,
}


def _servers():
    sys.path.append(str(ROOT / "tests"))
    import servers

    return servers


@contextmanager
def scratch_database(url):
    """The URL of a new database, on the server at `url` or else on one that is started for it."""
    import psycopg

    if url is None:
        with (
            _servers().running_postgres() as port,
            scratch_database(f"postgresql://postgres@127.0.0.1:{port}/postgres") as scratch,
        ):
            yield scratch
        return
    name = f"mlstrat_matrix_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        # A query ends with the process that is stopped for overrunning.
        connection.execute(f"ALTER DATABASE {name} SET client_connection_check_interval = 500")
        try:
            yield urlsplit(url)._replace(path=f"/{name}").geturl()
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@cache
def _spark_session(folder):
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = _servers().spark_settings(folder) | {
        # The tests' options suit short queries: they turn the optimizing compiler off.
        "spark.driver.extraJavaOptions": f"-Dderby.system.home={folder}",
        "spark.driver.memory": "8g",
        "spark.local.dir": str(folder),
        # The catalog goes with the session, and the next could not reuse its tables' folders.
        "spark.sql.warehouse.dir": str(folder / f"warehouse_{uuid.uuid4().hex}"),
        "spark.sql.shuffle.partitions": str(2 * os.cpu_count()),
    }
    session = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    return session
