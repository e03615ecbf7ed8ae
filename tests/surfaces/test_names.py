"""Users' text stays text."""

import re

import polars as pl
import pytest
from oracles import experiment
from plain_sql import macro_call
from polars.testing import assert_frame_equal

import mlstrat_sql as mls

FRAME = experiment([(2, 2)] * 15).with_columns(g=pl.col("id") % 2)
HOSTILE = [
    "two words",
    "a.b",
    'say "hi"',
    "it's",
    "select",
    "'); drop table rows; --",
    '"; drop table rows; --',
    "back\\",
    "{{ 1 + 1 }} {% x %}",
    "line\n\nbreak",
    "^.*$",
    "$1 ? %s {0}",
    "größe 値",
]


@pytest.mark.parametrize("text", HOSTILE)
def test_any_name_label_or_seed_works(surface, text):
    plain = ["id", "score", "g", "y", "x1"]
    unit, score, group, metric, covariate = names = [text, *(f"{i}{text}" for i in range(4))]
    frame = pl.DataFrame([FRAME[old].alias(new) for old, new in zip(plain, names, strict=True)])
    arms = [text, f"{text}!"]

    plan = surface.assign(frame, unit=unit, seed=text, score=score, within=group, arms=arms)
    expected = mls.assign(FRAME[plain], unit="id", seed=text, within="g")
    assert plan.columns == [*names, "score", "block", "arm", "probability"]
    assert dict(zip(plan[unit], plan["arm"] == text, strict=True)) == dict(
        zip(expected["id"], expected["arm"] == "control", strict=True)
    )
    for operation in ("analyze", "randomization_test"):
        row = getattr(surface, operation)(
            plan,
            unit=unit,
            metrics=metric,
            control=text,
            score=score,
            covariates={metric: [covariate]},
        ).row(0, named=True)
        effect = getattr(mls, operation)(
            expected, unit="id", metrics="y", score="score", covariates="x1"
        )["effect"]
        assert (row["metric"], row["arm"], row["effect"]) == (
            metric,
            arms[1],
            pytest.approx(effect.item()),
        )


def test_columns_may_have_the_names_that_the_query_uses(surface):
    swapped = {"id": "arm", "arm": "unit", "block": "y1", "y": "x1", "x1": "block", "x2": "t"}
    result = surface.analyze(
        FRAME.rename(swapped),
        unit="arm",
        arm="unit",
        block="y1",
        metrics="x1",
        covariates=["block", "t"],
    )
    expected = mls.analyze(FRAME, unit="id", metrics="y", covariates=["x1", "x2"])
    assert_frame_equal(result.drop("metric"), expected.drop("metric"))


@pytest.mark.parametrize(
    ("created", "named"),
    [
        ('"two words"', "two words"),
        ('"a.b"', '"a.b"'),
        ('"it\'s ""x"""', 'it\'s "x"'),
        ('"order"', "temp.main.order"),
        *(
            (name, name)
            for name in ("cohort", "source", "input", "guard", "arms", "assigned", "totals")
        ),
    ],
)
def test_any_table_name_works(plain_sql, created, named):
    connection = plain_sql.connection
    connection.register("frame", FRAME)
    connection.execute(f"CREATE TEMP TABLE {created} AS FROM frame")
    result = connection.sql(
        f"FROM {macro_call('analyze', named, {'unit': 'id', 'metrics': 'y'})}"
    ).pl()
    assert_frame_equal(result, mls.analyze(FRAME, unit="id", metrics="y"))
    connection.execute(f"CREATE OR REPLACE TEMP TABLE {created} AS SELECT id, score FROM frame")
    assert (
        len(connection.sql(f"FROM {macro_call('assign', named, {'unit': 'id', 'seed': 1})}")) == 60
    )


def test_a_table_name_cannot_be_a_query(plain_sql):
    name = "(select 1 as id, 1 as score)"
    with pytest.raises(Exception, match=re.escape(f"Table with name {name} does not exist")):
        plain_sql.connection.sql(f"FROM {macro_call('assign', name, {'unit': 'id', 'seed': 1})}")
