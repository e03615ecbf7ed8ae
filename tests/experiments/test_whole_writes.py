"""A write happens whole or not at all, whoever dies and whoever else is writing.

The product logs each statement just before it runs, which is how these tests find their moment.
"""

import logging
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mlstrat_sql as mls

PRELUDE = """
import logging, os, re, signal, sys, threading
import polars as pl
import mlstrat_sql as mls

warehouse = mls.connect(sys.argv[1])
def cohort(*bounds):
    return pl.select(id=pl.int_range(*bounds)).with_columns(score=pl.col("id") % 97)
"""

# Dies once a statement has run or, given a delay, while it runs.
KILLED = """
class Killer(logging.Handler):
    armed = False
    def emit(self, record):
        if self.armed:
            os.kill(os.getpid(), signal.SIGKILL)
        self.armed = re.match({statement!r}, record.getMessage())
        if self.armed and {delay}:
            threading.Timer({delay}, os.kill, [os.getpid(), signal.SIGKILL]).start()

logging.getLogger("mlstrat_sql").addHandler(Killer())
logging.getLogger("mlstrat_sql").setLevel("DEBUG")
{action}
"""

RACER = """
print(flush=True)
sys.stdin.readline()
first = int(sys.argv[2])
experiment = warehouse.design("a", cohort=cohort(8), unit="id")
print(sum(experiment.enroll(cohort(first, first + 100 * size)) for size in range(1, 9)))
"""


def cohort(size):
    return pl.select(id=pl.int_range(size)).with_columns(score=pl.col("id") % 97)


def contents(warehouse, read):
    tables = warehouse.sql(
        "SELECT table_name FROM information_schema.tables WHERE table_schema = 'mlstrat'"
    )
    listed = warehouse.experiments()
    assignments = [read(warehouse.experiment(name)).rows() for name in listed["name"]]
    return sorted(tables["table_name"]), listed.rows(), assignments


@pytest.mark.parametrize(
    ("action", "statement", "delay"),
    [
        ("warehouse.design('b', cohort=cohort(40), unit='id')", "insert into .*assignments_", 0),
        ("warehouse.design('b', cohort=cohort(40), unit='id')", "insert into .*experiments", 0),
        ("warehouse.experiment('a').enroll(cohort(40))", "insert into", 0),
        ("warehouse.experiment('a').enroll(cohort(150_000))", "insert into", 0.005),
        ("warehouse.drop_experiment('a')", "delete from", 0),
    ],
)
def test_a_killed_writer_leaves_no_trace(location, read, action, statement, delay):
    with mls.connect(location) as warehouse:
        warehouse.design("a", cohort=cohort(8), unit="id")
        before = contents(warehouse, read)
    script = PRELUDE + KILLED.format(action=action, statement=statement, delay=delay)
    child = subprocess.run([sys.executable, "-c", script, location], check=False)
    assert child.returncode == -signal.SIGKILL
    with mls.connect(location) as warehouse:
        assert contents(warehouse, read) == before
        assert warehouse.experiment("a").enroll(cohort(40)) == 32


def assert_each_unit_once(stored, units):
    assert stored["id"].to_list() == list(range(units))
    assert stored.n_unique(["wave", "block"]) == stored["block"].n_unique()
    assert stored.n_unique(["wave", "assigned_at"]) == stored["wave"].max()


@pytest.mark.xdist_group("postgres")
def test_two_processes_enrolling_at_once_on_postgres(postgres_url, read):
    with mls.connect(postgres_url) as warehouse, ExitStack() as stack:
        database = postgres_url.rpartition("/")[2]
        warehouse.sql(
            f"ALTER DATABASE {database} SET default_transaction_isolation = 'repeatable read'"
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", PRELUDE + RACER, postgres_url]
        racers = [
            stack.enter_context(subprocess.Popen([*command, first], **pipes))
            for first in ("0", "48")
        ]
        for racer in racers:
            racer.stdout.readline()
        for racer in racers:
            racer.stdin.close()
        counts = [int(racer.stdout.read()) for racer in racers]
        assert sum(counts) == 840
        assert min(counts) > 0
        assert_each_unit_once(read(warehouse.experiment("a")), 848)


def test_two_threads_enrolling_at_once_on_duckdb(duck, read):
    def enroll(warehouse):
        experiment = warehouse.design("a", cohort=cohort(8), unit="id")
        return sum(experiment.enroll(cohort(size)) for size in range(20, 101, 20))

    warehouses = [mls.connect(duck.connection.cursor()) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        assert sum(pool.map(enroll, warehouses)) == 92
    assert_each_unit_once(read(duck.experiment("a")), 100)


def test_arms_are_not_dealt_inside_the_users_transaction(warehouse):
    experiment = warehouse.design("a", cohort=cohort(8), unit="id")
    connection = warehouse.engine.connection
    connection.execute("BEGIN")
    connection.execute("CREATE TABLE mine AS SELECT 1 AS one")
    with pytest.raises(mls.InputError, match="open transaction"):
        experiment.enroll(cohort(12))
    connection.execute("COMMIT")
    assert (warehouse.sql("SELECT one FROM mine").item(), experiment.enroll(cohort(12))) == (1, 4)


@contextmanager
def just_before(statement, action):
    """Does something once, when the product is about to run such a statement."""
    log, pending = logging.getLogger("mlstrat_sql"), [action]

    def intervene(record):
        if pending and re.match(statement, record.getMessage()):
            pending.pop()()

    log.addFilter(intervene)
    log.setLevel("DEBUG")
    try:
        yield
    finally:
        log.removeFilter(intervene)
        log.setLevel("NOTSET")


@pytest.mark.xdist_group("spark")
def test_spark_shows_nothing_of_a_writer_that_stops_or_comes_second(spark_backend, read):
    warehouse = mls.connect(spark_backend)
    with just_before("alter table .*experiments", sys.exit), pytest.raises(SystemExit):
        warehouse.design("a", cohort=cohort(4), unit="id")
    assert warehouse.experiments().is_empty()
    assert warehouse.sql("show tables in mlstrat like 'assignments*'").is_empty()

    first = partial(warehouse.design, "a", cohort=cohort(8), unit="id")
    with just_before("alter table", first), pytest.raises(mls.InputError, match="Run it again"):
        warehouse.design("a", cohort=cohort(4), unit="id")
    experiment = warehouse.experiment("a")
    before = read(experiment)
    assert_each_unit_once(before, 8)

    def rival():
        assert_frame_equal(read(experiment), before)  # The first writer's files are all written.
        warehouse.experiment("a").enroll(cohort(12))

    with just_before("alter table", rival), pytest.raises(mls.InputError, match="Run it again"):
        experiment.enroll(cohort(20))
    assert_each_unit_once(read(experiment), 12)
