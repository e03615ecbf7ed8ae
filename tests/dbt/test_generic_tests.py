"""Each generic test passes on what assign makes, and finds the rows at fault in bad data."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from servers import ENGINES

import mlstrat_sql as mls

USERS = pl.DataFrame({"id": range(203)}).with_columns(
    score=pl.col("id").sin(),
    region=pl.col("id") % 7,
    school=pl.when(pl.col("id") < 150).then(0).otherwise(pl.col("id") % 11 + 1),
)
THREE_ARMS = {"arms": {"a": 3, "b": 2, "c": 1}}
BY_SCHOOL = {"cluster": "school"}
UNIT = {"unit": "id"}
PLAN = mls.assign(USERS, unit="id", seed=1)
WEIGHTED = mls.assign(USERS, unit="id", seed=1, within="region", **THREE_ARMS)
CLUSTERED = mls.assign(USERS, unit="id", seed=1, **BY_SCHOOL)
IS_FIRST = pl.col("id") == 0


def with_counts(**counts):
    return pl.DataFrame({"arm": [arm for arm, count in counts.items() for _ in range(count)]})


def with_first_arm(plan, arm):
    return plan.with_columns(arm=pl.when(IS_FIRST).then(pl.lit(arm)).otherwise(pl.col("arm")))


def other_arm(plan):
    return "control" if plan.filter(IS_FIRST)["arm"].item() == "treatment" else "treatment"


TABLES = {
    "plan": PLAN,
    "weighted": WEIGHTED,
    "clustered": CLUSTERED,
    "repeated": pl.concat([PLAN, PLAN[:1]]),
    "no_arm": with_first_arm(PLAN, None),
    "split": with_first_arm(CLUSTERED, other_arm(CLUSTERED)),
    "lost_unit": PLAN.sort("block", "id")[1:],
    "lost_arm": PLAN.filter((pl.col("block") != 3) | (pl.col("arm") == "control")),
    "only_control": with_counts(control=3),
    "no_rows": PLAN[:0],
    "skewed": with_counts(control=130, treatment=73),
    "skewed_of_3": with_counts(a=100, b=45, c=55),
    "skewed_of_4": with_counts(a=70, b=30, c=50, d=50),
}
# The test, its table, its arguments, and how many rows it finds at fault.
CASES = [
    ("one_arm_per_unit", "plan", UNIT, 0),
    ("one_arm_per_unit", "clustered", UNIT | BY_SCHOOL, 0),
    ("one_arm_per_unit", "repeated", UNIT, 1),
    ("one_arm_per_unit", "no_arm", UNIT, 1),
    ("one_arm_per_unit", "split", UNIT | BY_SCHOOL, 1),
    ("complete_blocks", "plan", {"block_size": 4}, 0),
    ("complete_blocks", "weighted", THREE_ARMS | {"block_size": 12}, 0),
    ("complete_blocks", "clustered", BY_SCHOOL | {"block_size": 4}, 0),
    ("complete_blocks", "clustered", BY_SCHOOL | {"block_size": 6}, 6),
    ("complete_blocks", "lost_unit", {}, 0),
    ("complete_blocks", "lost_unit", {"block_size": 4}, 1),
    ("complete_blocks", "lost_arm", {}, 1),
    ("sample_ratio", "plan", {}, 0),
    ("sample_ratio", "weighted", THREE_ARMS, 0),
    ("sample_ratio", "clustered", BY_SCHOOL, 0),
    ("sample_ratio", "clustered", {}, 2),
    ("sample_ratio", "plan", {"weights": [9, 1]}, 2),
    ("sample_ratio", "only_control", {}, 1),
    ("sample_ratio", "no_rows", {}, 2),
    ("sample_ratio", "no_arm", {}, 1),
    ("sample_ratio", "skewed", {"alpha": 1e-5}, 0),
    ("sample_ratio", "skewed", {}, 2),
    ("sample_ratio", "skewed_of_3", THREE_ARMS, 3),
    ("sample_ratio", "skewed_of_4", {"arms": list("abcd"), "alpha": 0.01}, 4),
]


def test_faults_are_found_and_nothing_else(project):
    project.load(**TABLES)
    tests = {name: [] for name in TABLES}
    for number, (test, table, arguments, _) in enumerate(CASES):
        stored = {"store_failures": table.startswith("skewed") and test == "sample_ratio"}
        case = {"name": f"case_{number}", "arguments": arguments, "config": stored}
        tests[table].append({f"mlstrat.{test}": case})
    tables = [{"name": name, "data_tests": tests[name]} for name in TABLES]
    project.write("models/sources.yml", {"sources": [{"name": "checkout", "tables": tables}]})

    problems = project.problems("test")
    found = [problems.get(f"case_{number}", "Got 0 ") for number in range(len(CASES))]
    for message, case in zip(found, CASES, strict=True):
        assert message.startswith(f"Got {case[-1]} "), case

    for number, (_, table, arguments, faults) in enumerate(CASES):
        if table.startswith("skewed") and faults:
            rows = project.sql(f"select * from checkout_dbt_test__audit.case_{number}").sort("arm")
            counts = TABLES[table]["arm"].value_counts().sort("arm")["count"]
            shares = [100, 200 / 3, 100 / 3] if arguments == THREE_ARMS else None
            pearson = stats.chisquare(counts, shares).pvalue
            assert rows["units"].to_list() == counts.to_list()
            assert rows["p_value"][0] == pytest.approx(pearson, abs=1e-12)


@pytest.mark.parametrize("engine", ENGINES[:2])
def test_check_as_a_model_can_stop_a_build(project):
    project.load(results=TABLES["lost_arm"])
    study = {"unit": "id", "metrics": "region", "score": "score", "covariates": ["school"]}
    project.model("findings", "check", "results", "{{ config(materialized='table') }}", **study)
    accepted = {"name": "healthy", "arguments": {"values": ["pass", "warn", "skipped"]}}
    column = {"name": "status", "data_tests": [{"accepted_values": accepted}]}
    project.write("models/models.yml", {"models": [{"name": "findings", "columns": [column]}]})
    assert list(project.problems("build")) == ["healthy"]
    expected = mls.check(TABLES["lost_arm"], **study)
    assert_frame_equal(project.read("findings"), expected, check_row_order=False)
