"""Times every operation through every surface, and prints Markdown tables as it goes.

    python benchmarks/matrix.py surfaces --size 100 100k    # a column for each surface
    python benchmarks/matrix.py shapes --surface polars     # a column for each shape
    python benchmarks/matrix.py growth                      # a column for each size
    python benchmarks/matrix.py memory                      # 50M units on DuckDB, with a limit

A cell is wall seconds, CPU seconds and the peak of resident memory in GB. It is the median of up
to five runs in a warm process, or one run if that is slow. Loading the tables is not timed.
The peak includes what the process kept from earlier cells, except in `memory`, where each cell has
a new one. Spark's CPU time and memory count, and a PostgreSQL server's do not.
"""

import argparse
import os
import sys
import tempfile
from contextlib import ExitStack
from itertools import pairwise, product
from pathlib import Path

from cells.data import SHAPES, Data
from cells.jobs import jobs
from cells.surfaces import SURFACES, scratch_database
from cells.worker import Figures, Worker

MOST_GROWTH = 18  # Of the time, for ten times the units.
MEMORY_LIMIT = "2300MiB"
OPERATIONS = list(jobs(Data(Path(), "plain", 0)))
# For each table: what its columns are, and the filters' defaults.
TABLES = {
    "surfaces": ("surface", {"surface": list(SURFACES), "size": [100, 100_000, 10_000_000]}),
    "shapes": ("shape", {"shape": list(SHAPES)}),
    "growth": ("size", {"size": [100_000, 1_000_000, 10_000_000]}),
    "memory": (
        "shape",
        {
            "size": [50_000_000],
            "operation": ["assign", "assign within", "assign clusters", "analyze", "cuped"],
            "limit": 600,
        },
    ),
}
DEFAULTS = {"surface": ["ibis"], "shape": ["plain"], "size": [100_000], "limit": 60}


def count(text):
    return int(text.replace("k", "000").replace("M", "000000"))


def parsed():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--surface", nargs="+", choices=SURFACES)
    parser.add_argument("--shape", nargs="+", choices=SHAPES)
    parser.add_argument("--size", nargs="+", type=count, help="units, such as 100, 100k or 10M")
    parser.add_argument("--operation", nargs="+", choices=OPERATIONS)
    parser.add_argument("--skip", nargs="+", choices=OPERATIONS, default=[], metavar="OPERATION")
    parser.add_argument("--limit", type=float, help="seconds after which a cell is stopped")
    parser.add_argument("--postgres", help="the URL of a server to make a scratch database on")
    parser.add_argument("--data", type=Path, help="a folder that keeps the data between runs")
    given = {key: value for key, value in vars(parser.parse_args()).items() if value is not None}
    options = DEFAULTS | {"operation": OPERATIONS} | TABLES[given["table"]][1] | given
    options["operation"] = [name for name in options["operation"] if name not in options["skip"]]
    return options


def shown(result):
    if isinstance(result, Figures):
        return f"{result.seconds:.3g} / {result.cpu_seconds:.3g} / {result.peak_bytes / 1e9:.1f}"
    return result.partition(":")[0]


def growth(results, sizes):
    """The steepest step, as the time that ten times the units would take at that rate."""
    steps = [
        (after.seconds / before.seconds) * 10 * small / large
        for (before, small), (after, large) in pairwise(zip(results, sizes, strict=True))
        if isinstance(before, Figures) and isinstance(after, Figures)
    ]
    return f"{max(steps):.1f}{' (too steep)' * (max(steps) > MOST_GROWTH)}" if steps else ""


def heading(key, value):
    if key == "shape" and (most := SHAPES[value].most_units):
        return f"{value} (at most {most:,} units)"
    return f"{value:,} units" if key == "size" else value


def print_table(options, fixed, across, measure):
    """A row for each operation. Each column is measured whole, which keeps its process warm."""
    columns = {
        value: measure(**fixed, **{across: value}, names=options["operation"])
        for value in options[across]
    }
    title = ", ".join(heading(key, value) for key, value in fixed.items())
    heads = [heading(across, value) for value in columns]
    heads += ["ten times the units"] * (across == "size")
    print(f"\n### {title}\n\n| operation | {' | '.join(heads)} |\n|{'---|' * (len(heads) + 1)}")
    for name in options["operation"]:
        results = [column.get(name, "") for column in columns.values()]
        cells = [*map(shown, results), *([growth(results, columns)] if across == "size" else [])]
        if any(cells):
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main(options):
    if options["table"] == "memory":
        os.environ.setdefault("MLSTRAT_MEMORY_LIMIT", MEMORY_LIMIT)
    with ExitStack() as stack:
        folder = options.get("data") or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(exist_ok=True)
        server = None
        if "postgres" in options["surface"]:
            server = stack.enter_context(scratch_database(options.get("postgres")))
        workers = {name: Worker(name, server, options["limit"]) for name in options["surface"]}
        for worker in workers.values():
            stack.callback(worker.stop)

        def measure(surface, shape, size, names):
            data = Data(folder.resolve(), shape, min(size, SHAPES[shape].most_units or size))
            results = {}
            for name in names:
                if not SURFACES[surface].offers(jobs(data)[name]):
                    continue
                result = results[name] = workers[surface].measure(data, name)
                said = result[:300] if isinstance(result, str) else shown(result)
                print(f"{surface}, {shape}, {data.units:,}, {name}: {said}", file=sys.stderr)
                if options["table"] == "memory":  # A process keeps some of what it has freed.
                    workers[surface].stop()
            workers[surface].release()
            return results

        across = TABLES[options["table"]][0]
        others = [key for key in ("surface", "shape", "size") if key != across]
        for values in product(*(options[key] for key in others)):
            print_table(options, dict(zip(others, values, strict=True)), across, measure)


if __name__ == "__main__":
    main(parsed())
