"""Runs a surface's cells in another process, so that one which overruns can be stopped."""

import multiprocessing
import os
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import psutil

import mlstrat_sql as mls
from cells.jobs import jobs
from cells.surfaces import SURFACES

WARM_UP_UNITS = 400
MOST_RUNS, ENOUGH_SECONDS = 5, 0.7
SECONDS_BETWEEN_LOOKS = 0.05


class Figures(NamedTuple):
    """CPU time and memory are the process's and its children's: Spark's, but not PostgreSQL's."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int = 0


class Worker:
    def __init__(self, surface, server, limit):
        self._arguments, self._limit, self._process = (surface, server), limit, None

    def measure(self, data, name):
        """The median run's figures, or the words for why there are none."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, *self._arguments))
            self._process.start()
            theirs.close()
        self._pipe.send((data, name))
        peak, deadline, is_timed = 0, None, False
        while True:
            if self._pipe.poll(SECONDS_BETWEEN_LOOKS if deadline else None):
                try:
                    kind, value = self._pipe.recv()
                except EOFError:
                    self.stop()
                    return "died"
                if kind == "result":
                    return value if isinstance(value, str) else value._replace(peak_bytes=peak)
                deadline = time.monotonic() + self._limit if kind == "started" else None
                is_timed = value
            if deadline and time.monotonic() > deadline:
                self.stop()
                return f"over {self._limit:g} s"
            if is_timed:
                peak = max(peak, _total(self._process.pid, lambda each: each.memory_info().rss))

    def release(self):
        """Close the data, since only one process can have a DuckDB file open."""
        if self._process is not None:
            self._pipe.send(None)
            self._pipe.recv()

    def stop(self):
        if self._process is not None:
            _total(self._process.pid, lambda each: each.kill() or 0)
            self._process.join()
        self._process = None


def _total(pid, read):
    """The sum of a reading over a process and its descendants, any of which may have just ended."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [*root.children(recursive=True), root]:
            with suppress(psutil.NoSuchProcess):
                total += read(process)
    return total


def _cpu_seconds():
    return _total(None, lambda process: sum(process.cpu_times()[:4]))


class _Session:
    """A surface on one data set, and the jobs that have run there."""

    def __init__(self, pipe, surface, data):
        self._pipe, self.surface, self.data, self.done = pipe, surface, data, set()

    def run(self, name, is_timed):
        job, runs = jobs(self.data)[name], []
        if job.needs and job.needs not in self.done:
            self.run(job.needs, False)
        work = self.surface.work(job)
        for _ in range(MOST_RUNS if is_timed and job.is_repeatable else 1):
            self._pipe.send(("started", is_timed))
            cpu, start = _cpu_seconds(), time.perf_counter()
            try:
                work()
                runs.append(Figures(time.perf_counter() - start, _cpu_seconds() - cpu))
            finally:
                self._pipe.send(("ended", is_timed))
                self.surface.tidy()
            if sum(run.seconds for run in runs) > ENOUGH_SECONDS:
                break
        self.done.add(name)
        return sorted(runs)[(len(runs) - 1) // 2]


def _serve(pipe, surface_name, server):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # DuckDB draws a progress bar among the tables.
    warnings.simplefilter("ignore", mls.ModelWarning)
    kind, sessions, warmed = SURFACES[surface_name], {}, set()

    def session(data):
        if data not in sessions:
            sessions[data] = _Session(pipe, kind(data, server), data)
        return sessions[data]

    def result(data, name):
        try:
            if kind.warms_up and name not in warmed:
                warmed.add(name)
                session(replace(data, shape_name="plain", units=WARM_UP_UNITS)).run(name, False)
            return session(data).run(name, True)
        except mls.InputError as error:
            return f"refused: {error}"
        except Exception as error:  # One cell's failure is a finding, and the others still run.
            return f"failed: {type(error).__name__}: {error}"

    while True:
        if cell := pipe.recv():
            pipe.send(("result", result(*cell)))
            continue
        while sessions:
            sessions.popitem()[1].surface.close()
        pipe.send("released")
