"""Goes past each limit with memory and CPU time capped, and prints what came of it as JSON.

python -m properties.past_limits FOLDER [INSTALLED.duckdb]

With a database, it tries the limits that every surface has, and without one, Python's own. They are
apart since the cap also counts the addresses that polars and DuckDB reserve, and never give back.
"""

import json
import resource
import sys
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import polars as pl
from click.testing import CliRunner
from plain_sql import PlainSql
from properties.cases import Case, flags
from properties.model_damage import Parts, with_header

import mlstrat_sql as mls
from mlstrat_cli import main

GIGABYTES, SECONDS = 3, 90  # For all the cases together. Unrefused, most would need far more.


def table(rows=2000, columns=0):
    row = np.arange(rows)
    numbers = pl.DataFrame(np.random.RandomState(0).normal(size=(rows, columns + 1)))
    return numbers.rename({f"column_{columns}": "y"}).with_columns(id=row, fours=row // 4)


def results(rows=2000, columns=0):
    arm = np.resize(["control", "treatment"], rows)
    return table(rows, columns).with_columns(block="fours", arm=pl.Series(arm))


def names(count):
    return [f"column_{number}" for number in range(count)]


def assign(frame, **arguments):
    return "assign", Case(frame, {"unit": "id", "seed": 1, "score": "y"} | arguments)


def read(operation, frame, **arguments):
    return operation, Case(frame, {"unit": "id", "metrics": ["y"]} | arguments)


def fit(frame, **arguments):
    return partial(mls.fit, frame, unit="id", outcome="y", **arguments)


def on_every_surface():
    """The words of each refusal, and a call."""
    wide, long = results(40, 201), results(20_000)
    return {
        "2 to 100 arms": assign(table(), arms=names(101)),
        "from 1 to 10000, not": assign(table(), arms={"a": 1, "b": 10**9}),
        "block_size must be": assign(table(), block_size=10**12),
        "Ask for fewer blocks": assign(table(), n_blocks=10**9),
        "from 2 to 1000, not": assign(table(), bins={"y": 10**9}),
        "1 to 200 columns": read("analyze", wide, metrics=names(201)),
        "at most 30 covariates": read("analyze", wide, covariates=names(31)),
        "The limit is 18000": read(
            "analyze", wide, metrics=names(60)[30:], covariates=names(30), missing="attrition"
        ),
        "the limit is 100 arms": read("analyze", long, arm="id", control="0"),
        "the limit is 60": read("analyze", long, by=["id"]),
        "from 2 to 20, not": read("analyze", wide, score="column_0", score_quantiles=10**9),
        "from 1 to 1000000, not": read("randomization_test", wide, draws=10**12),
        "200 covariates": read("check", wide, covariates=names(201)),
    }


def in_python(folder):
    def loading(name, data, read=mls.Model.load):
        (folder / name).write_bytes(data)
        return partial(read, folder / name)

    with (folder / "huge.parquet").open("wb") as file:
        file.truncate(2**35)  # All of it a hole, which takes no room on disk.
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD100000"] = "id", "stray"
    workbook.save(folder / "stray.xlsx")
    keys = "".join(f'{{"key {number}": 1}}\n' for number in range(50_000)).encode()
    towns = table(4004).with_columns(town=pl.col("fours").cast(pl.String))
    pretest = {"pretest": table(), "unit": "id", "outcome": "y"}
    matching = partial(mls.assign, unit="id", seed=1, score=None)
    return {
        "at most 32,768": fit(table(10, 32_768)),
        "at most 10,000, and": fit(table(100, 1500), learner="lasso", degree=2),
        "at most 5,000 features": fit(table(10, 5000), learner="lasso", degree=2),
        "at most 1,000 units": partial(matching, table(), match="y", block_size=1002),
        "matching takes 1,000": partial(matching, towns, match="town"),
        "the limit is 10000": partial(matching, table(), arms=names(50_000)),
        "splits must be": partial(mls.compare_designs, **pretest, splits=10**9),
        "draws must be": partial(mls.compare_designs, **pretest, draws=10**9),
        "n must be": partial(mls.compare_designs, **pretest, n=10**9),
        "50 sizes": partial(mls.power, **pretest, n=list(range(100, 151))),
        "huge.parquet is not a saved model": partial(mls.Model.load, folder / "huge.parquet"),
        "larger than any model's": loading("lists", with_header(b"[" + b"[]," * 50_000_000)),
        "header is not valid": loading("deep", with_header(b"[" * 1_000_000)),
        "Delete the stray cells": partial(mls.read_table, folder / "stray.xlsx"),
        "the same keys": loading("keys.jsonl", keys, mls.read_table),
        "too deeply": loading("deep.json", b"[" * 1_000_000, mls.read_table),
    }


def score_with_two_million_factors():
    """At 256 rows a time they would take 4 GB."""
    parts, zeros = Parts(2), np.zeros(2_000_000)
    parts.replace(**dict.fromkeys(["source", "lower", "upper", "centre", "filler"], zeros))
    mls.Model.from_bytes(parts.to_bytes()).predict(parts.rows()[:3])


def by_command(operation, case, folder):
    case.frame.write_parquet(path := folder / "table.parquet")
    printed = CliRunner().invoke(
        main, [operation.replace("_", "-"), str(path), *flags(case.arguments)]
    )
    if printed.exit_code == 2:
        raise mls.InputError(" ".join(printed.stderr.split()))


def refusal(call):
    try:
        call()
    except mls.InputError as error:
        return str(error)
    return None


def refused_in_python(folder):
    score_with_two_million_factors()
    return [(words, "python", refusal(call)) for words, call in in_python(folder).items()]


def refused_everywhere(folder, installed):
    plain_sql = PlainSql(duckdb.connect(installed, read_only=True, config={"threads": 2}))
    for words, (operation, case) in on_every_surface().items():
        yield words, "python", refusal(partial(case.run, operation))
        yield words, "sql", refusal(partial(case.run, operation, plain_sql))
        yield words, "command", refusal(partial(by_command, operation, case, folder))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (GIGABYTES * 2**30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    folder, installed = Path(sys.argv[1]), sys.argv[2:]
    refusals = refused_everywhere(folder, *installed) if installed else refused_in_python(folder)
    print(json.dumps(list(refusals)))
