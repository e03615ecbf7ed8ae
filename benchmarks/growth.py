"""How CPU time and memory grow with rows, for fitting, scoring, matching and reading files.

    python benchmarks/growth.py [word ...] [--most-rows 100000]

Words pick the jobs whose names contain one of them. Each size runs in a process of its own, after
a small run that leaves imports and compilation out. Memory is the peak above that of the inputs.
It needs Linux.
"""

import argparse
import re
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

import mlstrat_sql as mls

FIT = {"unit": "id", "outcome": "y"}
TO_10M, TO_1M, TO_100K = ((100, *(10**k for k in range(4, most + 1))) for most in (7, 6, 5))


def table(rows, numbers=10, texts=0):
    """With texts, the ids are text too."""
    random = np.random.default_rng(0)
    x = random.normal(size=(numbers, rows))
    frame = pl.DataFrame({f"x{i}": values for i, values in enumerate(x)}).with_columns(
        id=random.permutation(rows), y=x[0] + x[1] * (x[2] > 0) + random.normal(size=rows)
    )
    for i in range(texts):
        level = pl.Series(random.integers(0, 50, rows))
        frame = frame.with_columns(
            ("city " + level.cast(str)).alias(f"t{i}"), y=frame["y"] + level % 2
        )
    return frame.with_columns(id=pl.format("user-{}", "id")) if texts else frame


def fitting(learner, shape, rows, folder):
    return partial(mls.fit, table(rows, **shape), **FIT, learner=learner)


def scoring(learner, shape, rows, folder):
    model = mls.fit(table(min(rows, 1000), **shape), **FIT, learner=learner)
    return partial(model.predict, table(rows, **shape))


def matching(design, rows, folder):
    design = {"score": None} | design
    if design.get("blocking") == "proximity":
        design["score"] = mls.fit(table(min(rows, 1000)), **FIT, learner="forest")
    cohort = table(rows, texts=1).with_columns(school=pl.int_range(rows) % 50)
    return partial(mls.assign, cohort, unit="id", seed=1, **design)


def reading(suffix, quoted, rows, folder):
    frame, path = table(rows, numbers=5, texts=2), Path(folder, f"table{suffix}")
    day = pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(rows) % 999)
    frame = frame.with_columns(day=day, t0=pl.col("t0") + (", north" if quoted else ""))
    mls.write_table(frame, path)
    return partial(mls.read_table, path)


def jobs():
    for learner in ("auto", "forest", "boosting", "lasso", "ridge", "ols"):
        for verb, job in (("fit", fitting), ("predict", scoring)):
            if job is scoring and learner in ("boosting", "lasso", "ols"):
                continue
            is_slow = (verb, learner) == ("fit", "forest")
            yield (
                f"{verb} {learner}, 10 numbers",
                partial(job, learner, {}),
                TO_100K if is_slow else TO_10M,
            )
            if not is_slow:
                yield f"{verb} {learner}, 3 texts", partial(job, learner, {"texts": 3}), TO_1M
                yield (
                    f"{verb} {learner}, 1,500 numbers",
                    partial(job, learner, {"numbers": 1500}),
                    (1000, 10_000),
                )
    columns = ["x0", "x1", "x2"]
    for name, design in {
        "pairs": {"match": columns, "block_size": 2},
        "fours, with a text": {"match": [*columns, "t0"]},
        "k-means": {"match": columns, "blocking": "kmeans"},
        "proximity": {"blocking": "proximity"},
        "proximity of 50 clusters": {"blocking": "proximity", "cluster": "school"},
    }.items():
        yield f"match {name}", partial(matching, design), TO_100K if "proximity" in name else TO_1M
    for suffix in (".csv", ".parquet", ".jsonl", ".dta", ".xlsx"):
        yield (
            f"read {suffix}",
            partial(reading, suffix, False),
            TO_100K if suffix == ".xlsx" else TO_1M,
        )
    yield "read .csv with quotes", partial(reading, ".csv", True), TO_1M


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(job, rows):
    warnings.simplefilter("ignore", mls.ModelWarning)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
        job(100, other)()
        work = job(rows, folder)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before, start = megabytes("VmRSS"), time.process_time()
        work()
        return time.process_time() - start, megabytes("VmHWM") - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--most-rows", type=int, default=10**7)
    arguments = parser.parse_args()
    print("| job | rows | CPU, s | memory, MB |\n|---|---|---|---|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, job, sizes in jobs():
            if arguments.words and not any(word in name for word in arguments.words):
                continue
            for rows in (size for size in sizes if size <= arguments.most_rows):
                seconds, memory = pool.submit(measure, job, rows).result()
                print(f"| {name} | {rows:,} | {seconds:.3g} | {memory:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
