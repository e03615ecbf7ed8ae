import re

import polars as pl
import pytest
from servers import create_table

import mlstrat_sql as mls
from mlstrat_sql.sql.render import evaluate

pytestmark = [pytest.mark.xdist_group("spark"), pytest.mark.codegen]


def executed_plans(session):
    session.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    runs = session._jsparkSession.sharedState().statusStore().executionsList()
    return {
        run.executionId(): run.physicalPlanDescription()
        for run in map(runs.apply, range(runs.size()))
    }


def test_scores_come_from_the_executors_and_no_rank_has_one_partition(spark_backend, spark_session):
    warehouse = mls.connect(spark_backend)
    # Every score ties, which a range of scores alone could not spread. The name needs quotes.
    cohort = pl.DataFrame({"id": range(20_000), "x.`y": 1.0})
    model = mls.fit(
        pl.DataFrame({"id": range(20), "x.`y": range(20), "y": range(20)}),
        unit="id",
        outcome="y",
        learner="ols",
    )
    table = create_table(warehouse, "cohort", cohort)
    before = executed_plans(spark_session)
    plan = mls.assign(table, unit="id", seed=1, score=model)
    plans = "\n".join(
        text for run, text in executed_plans(spark_session).items() if run not in before
    )

    assert "MapInArrow" in plans
    ranks = re.findall(
        r"row_number\(\) windowspecdefinition\((\w+)#[^)]*?(tie_key|shuffle_key)#", plans
    )
    assert set(ranks) == {("range_number", "tie_key"), ("range_number", "shuffle_key")}
    arms = warehouse.sql(f"select arm from {plan.get_name()} order by id")["arm"]
    assert arms.equals(mls.assign(cohort, unit="id", seed=1, score=model)["arm"])

    tied = "(select id, 0 as score, pmod(xxhash64(id), 1000000000000) as hash from range(20000))"
    step = warehouse.engine.render("rank_step", "ranked", f"{tied} as tied", ["score", "hash"])
    sizes = warehouse.sql(f"with {step} select count(*) as n from ranked group by range_number")[
        "n"
    ]
    assert sizes.max() < 20_000 / 50


def test_steps_are_split_outside_text_and_names():
    body = "select ')\\'' as `a(`, (1) from t"
    query = f"with one as /* materialized */ ({body}),\ntwo as (select 2)\nselect (1) from one"
    steps, final = evaluate("spark_split_steps", query, re)
    assert [tuple(step.values()) for step in steps] == [
        ("one", True, body),
        ("two", False, "select 2"),
    ]
    definitions = {step["name"]: step["body"] for step in steps}
    assert evaluate("spark_with_steps", definitions, final, re) == f"with one as ({body})\n{final}"
