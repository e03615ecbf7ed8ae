"""Real Ctrl-C, in work that would take hours. A test that stops at all has stopped early."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import duckdb
import pytest
from leftovers import temporary

import mlstrat_sql as mls
from mlstrat_sql.interrupts import Workers

PATIENCE = 120
ENDLESS = "SELECT max(hash(a.range, b.range)) FROM range(1000000) AS a, range(100000000) AS b"

# A shell that starts the tests in the background has them ignore the signal.
PRELUDE = "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler)\n"

# Runs each line that it is sent, and then says how it ended and whether any thread still works.
SESSION = f"""
import faulthandler, threading, time
import duckdb
import polars as pl
import mlstrat_sql as mls
from mlstrat_sql.engines.in_process import query_frames
from mlstrat_sql.kernels.runtime import on_all_cores
from sklearn.ensemble import GradientBoostingRegressor

def is_busy():
    before = time.process_time()
    time.sleep(0.1)
    return time.process_time() - before > 0.005

wh, held = mls.connect(sys.argv[1]), dict(db=duckdb.connect())
rows = pl.select(id=pl.int_range(400)).with_columns(x=pl.col("id").sin(), y=pl.col("id") % 7)
roles = dict(unit="id", outcome="y")
for line in sys.stdin:
    faulthandler.dump_traceback_later({PATIENCE}, exit=True)
    try:
        print("started", flush=True)
        outcome = repr(eval(line))
    except KeyboardInterrupt:
        outcome = "interrupted"
        while is_busy():
            pass
    faulthandler.cancel_dump_traceback_later()
    print(outcome.replace("\\n", " "), flush=True)
"""


@contextmanager
def child(script, *arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script, *map(str, arguments)]
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def run(session, line, interrupt_when=None):
    print(line, file=session.stdin, flush=True)
    assert session.stdout.readline() == "started\n", session.stderr.read()
    if interrupt_when:
        wait_until(interrupt_when)
        session.send_signal(signal.SIGINT)
    return session.stdout.readline().strip() or session.stderr.read()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def under_way():
    time.sleep(0.5)
    return True


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with child(SESSION, tmp_path_factory.mktemp("interrupted") / "shop.duckdb") as process:
        tables = f"""
            CREATE TABLE history AS SELECT range AS id, sin(id) AS x, id % 7 AS y FROM range(400);
            CREATE VIEW slow AS SELECT id, x + ({ENDLESS}) AS score FROM history"""
        run(process, f"wh.sql({tables!r}), wh.table('slow')")
        # An import that is interrupted would spoil the tests after it.
        run(process, "mls.compare_designs(rows, **roles, designs='complete', splits=2)")
        yield process


@pytest.mark.xdist_group("interrupts")
@pytest.mark.parametrize(
    "work",
    [
        f"query_frames({ENDLESS!r})",
        f"wh.sql('CREATE TABLE copy AS {ENDLESS}; SELECT 1')",
        "mls.assign(wh.table('slow'), unit='id', seed=1)",
        "mls.assign(wh.connection.table('slow'), unit='id', seed=1)",
        f"mls.assign(duckdb.sql('SELECT 1 AS id, ({ENDLESS}) AS score'), unit='id', seed=1)",
        f"mls.assign(held['db'].sql('SELECT 1 AS id, ({ENDLESS}) AS score'), unit='id', seed=1)",
        "wh.design('a', cohort='slow', unit='id')",
        "mls.fit(rows, **roles, learner=GradientBoostingRegressor(n_estimators=10**7))",
        "on_all_cores(lambda _: on_all_cores(lambda n: [0 for _ in range(n) if 0], [10**13] * 3),"
        " range(3))",
        """wh.sql("FROM mlstrat_compare_designs('history', unit := 'id', outcome := 'y',"""
        """ designs := ['mls_forest'], splits := 1000)")""",
    ],
    ids=[
        "frames",
        "script",
        "assign",
        "relation",
        "global",
        "held",
        "design",
        "fit",
        "pools",
        "function",
    ],
)
def test_work_stops_and_leaves_nothing(session, work):
    assert run(session, work, under_way) == "interrupted"
    tables = "sorted(wh.sql('FROM information_schema.tables')['table_name'])"
    assert run(session, tables) == "['history', 'slow']"


@pytest.mark.xdist_group("postgres")
def test_postgres_cancels_the_servers_query(postgres_url):
    with mls.connect(postgres_url) as watcher, child(SESSION, postgres_url) as session:
        watcher.sql("CREATE VIEW slow AS SELECT 1 AS id, 0.5 AS score FROM pg_sleep(100000)")

        def is_sleeping():
            sleepers = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
            return watcher.sql(f"SELECT count(*) {sleepers}").item()

        work = "wh.design('a', cohort='slow', unit='id')"
        assert run(session, work, is_sleeping) == "interrupted"
        assert not is_sleeping()
        assert temporary(watcher) == []
        assert run(session, "wh.design('a', cohort=rows, unit='id', score='x').name") == "'a'"


def test_the_command_exits_with_130_and_leaves_no_file(tmp_path):
    database, output = tmp_path / "new.duckdb", tmp_path / "out.csv"
    script = "from mlstrat_cli import main; main()"
    with child(script, "sql", database, ENDLESS, "-o", output) as command:
        wait_until(database.exists)
        time.sleep(1.5)
        command.send_signal(signal.SIGINT)
        assert command.communicate(timeout=PATIENCE) == ("", "")
    assert (command.returncode, list(tmp_path.iterdir())) == (130, [])


def test_a_file_stays_as_it_was(tmp_path, monkeypatch, model):
    def interrupt(_):
        raise KeyboardInterrupt

    path = tmp_path / "spend.model"
    path.write_text("earlier")
    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.save(path)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "earlier")]


def test_a_worker_is_stopped_inside_its_query():
    workers, connection, started = Workers(), duckdb.connect(), threading.Event()

    def work():
        with workers.joined(), workers.stopped_by(connection.interrupt):
            started.set()
            connection.execute(ENDLESS)

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        wait_until(lambda: started.is_set() and under_way())
        workers.interrupt()
        assert isinstance(working.exception(PATIENCE), KeyboardInterrupt)
