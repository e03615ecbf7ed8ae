"""The README's examples run as they are written."""

import re
from pathlib import Path

import polars as pl
from oracles import experiment
from polars.testing import assert_frame_equal

import mlstrat_sql as mls

README = (Path(__file__).parents[2] / "README.md").read_text("utf-8")


def example(language):
    return re.search(f"```{language}\n(.*?)```", README, re.DOTALL)[1]


def test_python_and_sql_do_the_same_job():
    users = experiment([(2, 2)] * 100).select("x1", "x2", user_id="id", spend="y")
    tables = {
        "history": users[:200],
        "cohort": users[200:].drop("spend"),
        "outcomes": users[200:].filter(pl.col("spend") > 9).select("user_id", "spend"),
    }
    names = dict(tables)
    exec(example("python"), names)
    warehouse = mls.connect()
    for name, frame in tables.items():
        warehouse.connection.register(name, frame)
    effects = warehouse.sql(example("sql"))
    assert_frame_equal(warehouse.sql("FROM plan"), names["plan"], check_row_order=False)
    expected = mls.analyze(
        names["results"], unit="user_id", metrics="spend", score="score", missing="zero"
    )
    assert_frame_equal(effects, expected)
