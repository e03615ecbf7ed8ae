"""Each check passes what assign makes, finds its own fault, and agrees with an outside formula."""

import itertools

import numpy as np
import polars as pl
import pytest
from plain_sql import macro_call
from polars.testing import assert_frame_equal
from scipy import stats
from servers import create_table

import mlstrat_sql as mls
from mlstrat_sql.engines.in_process import query_frames
from mlstrat_sql.sql.render import render

RANDOM = np.random.RandomState(1)
USERS = pl.DataFrame(
    {
        "id": range(2003),
        "score": RANDOM.normal(size=2003),
        "spend_pre": RANDOM.lognormal(size=2003),
        "country": [None] * 50 + list(RANDOM.choice(["DE", "it's", "UK"], 1953)),
        "school": RANDOM.randint(0, 200, 2003),
        "noise": RANDOM.normal(size=2003),
        "luck": RANDOM.uniform(size=2003),
    }
).with_columns(y=pl.col("score") + pl.col("noise"))
PLAN = mls.assign(USERS, unit="id", seed=1)
HOLDOUT = mls.assign(USERS, unit="id", seed=1, weights=[9, 1])
THREE = mls.assign(USERS, unit="id", seed=1, arms=["control", "a", "b"])
CLUSTERED = mls.assign(USERS, unit="id", seed=1, cluster="school")
STUDY = {"metrics": "y", "score": "score", "covariates": ["spend_pre", "country"]}
SCHOOLS = {"cluster": "school"}
TREATED, LUCK, FIRST = pl.col("arm") == "treatment", pl.col("luck"), pl.col("id") == 0


def hidden(column, where):
    return pl.when(~where).then(column).alias(column)


def with_status(findings, status):
    return set(findings.filter(status=status)["check"])


def one(findings, name, **where):
    return findings.filter(check=name, **where).row(by_predicate=pl.lit(True), named=True)


@pytest.mark.parametrize(
    ("plan", "arguments"),
    [
        (PLAN, {}),
        (PLAN, STUDY),
        (HOLDOUT, STUDY),
        (HOLDOUT, {"arms": ["control", "treatment"]}),
        (HOLDOUT.drop("probability"), {"arms": {"treatment": 1, "control": 9}}),
        (HOLDOUT.with_columns(probability="luck"), {"weights": [9, 1]}),
        (PLAN.with_columns(probability="luck"), {"block": None}),
        (THREE, STUDY),
        (CLUSTERED, STUDY | SCHOOLS),
        (mls.assign(USERS, unit="id", seed=1, arms=[0, 1], block_size=2), STUDY),
        (mls.assign(USERS, unit="id", seed=1, within="school"), {"covariates": "school"}),
    ],
)
def test_what_assign_makes_passes(plan, arguments):
    assert set(mls.check(plan, unit="id", **arguments)["status"]) == {"pass"}


COUNTS = {"sample_ratio", "broken_blocks"}


@pytest.mark.parametrize(
    ("rows", "arguments", "failed", "detail"),
    [
        (PLAN[:0], STUDY, {"rows", "sample_ratio"}, "The table has no rows"),
        (pl.concat([PLAN, PLAN[:2]]), {}, {"repeated_units"}, "id repeats in 2 of 2,005 rows"),
        (PLAN.with_columns(hidden("arm", FIRST)), STUDY, {"rows"}, "arm is NULL in 1 of"),
        (PLAN.with_columns(y=pl.lit("1")), STUDY, {"rows"}, "y is text"),
        (PLAN.with_columns(spend_pre=1 / pl.col("id")), STUDY, {"rows"}, "spend_pre is NaN, inf"),
        (PLAN.filter(~TREATED), STUDY, COUNTS, "another arm has 0 of"),
        (PLAN.filter(TREATED).drop("probability"), {}, COUNTS, "control has 0 of"),
        (THREE.filter(pl.col("arm") != "b"), {}, COUNTS, "planned share of 33.3%"),
        (PLAN, {"arms": ["control", "treatment", "c"]}, {"sample_ratio"}, "c has 0 of 2,003"),
        (THREE, {"arms": ["control", "a"]}, COUNTS, "b is not among the planned"),
        (HOLDOUT.drop("probability"), {}, COUNTS, "give arms and weights"),
        (PLAN, {"weights": [9, 1]}, COUNTS, "planned share of 90.0%"),
        (PLAN.filter(~TREATED | (LUCK > 0.3)), {"block": None}, {"sample_ratio"}, "treatment has"),
        (PLAN.filter(~TREATED | (pl.col("block") != 7)), {}, {"broken_blocks"}, "from 1 of 500"),
        (
            PLAN.filter(
                ~TREATED | (pl.col("block") > 15) | (LUCK.rank().over("block", "arm") == 1)
            ),
            {},
            {"broken_blocks"},
            "treatment is off its planned share",
        ),
        (CLUSTERED, {}, {"clusters"}, "the cluster argument is not set"),
        (PLAN, SCHOOLS | {"block": None}, {"clusters"}, "Members of a cluster differ"),
        (
            CLUSTERED.filter(~TREATED | (LUCK > 0.4) | (LUCK.rank().over("school") == 1)),
            SCHOOLS,
            {"cluster_sizes"},
            "percent lower in treatment",
        ),
        (
            PLAN.with_columns(pl.col("noise") + TREATED * 0.3),
            {"covariates": {"y": ["noise"]}},
            {"balance", "post_treatment"},
            "treatment has affected it",
        ),
        (
            PLAN.with_columns(hidden("country", TREATED & (LUCK < 0.1))),
            STUDY,
            {"balance", "post_treatment"},
            "country is NULL: ",
        ),
        (
            PLAN.with_columns(hidden("y", LUCK < 0.1), hidden("spend_pre", LUCK < 0.1)),
            STUDY | {"missing": "zero"},
            {"post_treatment"},
            "spend_pre is NULL wherever y is",
        ),
        (
            PLAN.with_columns(hidden("y", LUCK < 0.1 + TREATED * 0.1)),
            STUDY | {"missing": "attrition"},
            {"attrition"},
            "points higher in treatment than in control",
        ),
    ],
)
def test_a_fault_fails_its_own_check(rows, arguments, failed, detail):
    findings = mls.check(rows, unit="id", **arguments)
    assert with_status(findings, "fail") == failed
    assert detail in " ".join(findings.filter(status="fail")["detail"])


def test_lost_rows_are_not_blamed_on_the_covariate():
    findings = mls.check(
        PLAN.filter(~TREATED | (pl.col("noise") > 0)), unit="id", covariates="noise"
    )
    assert with_status(findings, "fail") == COUNTS | {"balance"}
    assert with_status(findings, "warn") == {"post_treatment"}


@pytest.mark.parametrize(
    ("absent", "missing", "status"),
    [
        (LUCK < 0.2, "attrition", "pass"),
        (LUCK < 0.2, "error", "warn"),
        (LUCK < 0.2 * TREATED, "error", "fail"),
        (LUCK < 0.2 * TREATED, "zero", "skipped"),
        (LUCK < 2, "error", "skipped"),
    ],
)
def test_what_null_outcomes_mean(absent, missing, status):
    rows = PLAN.with_columns(hidden("y", absent))
    assert (
        one(mls.check(rows, unit="id", missing=missing, **STUDY), "attrition")["status"] == status
    )


def test_latecomers_to_a_cluster_do_not_count_against_its_covariates():
    late = CLUSTERED.with_columns(pl.col("id") + 9000, pl.col("noise") + TREATED, wave=2)
    rows = pl.concat([CLUSTERED.with_columns(wave=1), late])
    study = {"unit": "id", "covariates": ["noise", "country"], **SCHOOLS}
    assert_frame_equal(
        mls.check(rows, **study).filter(check="balance"),
        mls.check(CLUSTERED, **study).filter(check="balance"),
    )
    assert "balance" in with_status(mls.check(rows.drop("wave"), **study), "fail")


def test_the_sample_ratio_is_pearsons():
    rows = THREE.filter((pl.col("arm") != "a") | (LUCK > 0.1))
    row = one(mls.check(rows, unit="id"), "sample_ratio")
    assert row["p_value"] == pytest.approx(stats.chisquare(rows["arm"].unique_counts()).pvalue)
    assert (row["arm"], row["value"]) == ("a", pytest.approx((rows["arm"] == "a").mean() - 1 / 3))


def test_chi_square_tails():
    cases = itertools.product([0.0, 0.3, 4, 30, 45, 99, 200, 400, 1200], [1, 2, 3, 10, 99, 100])
    cases = pl.DataFrame(list(cases), ["statistic", "df"], orient="row")
    step = render("chi_square_step", "tails", "cases", ["statistic", "df"])
    tails = query_frames(f"with {step} from tails", cases=cases)
    expected = stats.chi2.sf(tails["statistic"], tails["df"])
    assert tails["p_value"].to_numpy() == pytest.approx(expected, rel=2e-3, abs=0)


def test_balance_has_the_moments_of_every_possible_assignment():
    x, sizes = np.random.RandomState(1).lognormal(size=15), [(2, 1), (4, 2), (9, 2)]
    blocks = np.split(x, [2, 6])
    splits = [
        [
            n / 15 * (values[list(arm)].mean() - np.delete(values, arm).mean()) / x.std()
            for arm in itertools.combinations(range(n), n1)
        ]
        for values, (n, n1) in zip(blocks, sizes, strict=True)
    ]
    differences = [sum(parts) for parts in itertools.product(*splits)]
    rows = pl.DataFrame(
        [(n, "treatment" if i < n1 else "control") for n, n1 in sizes for i in range(n)],
        ["block", "arm"],
        orient="row",
    ).with_columns(id=np.arange(15), x=x)
    row = one(mls.check(rows, unit="id", covariates="x"), "balance")
    assert row["value"] == pytest.approx(differences[0])
    assert row["std_error"] == pytest.approx(np.std(differences))


def test_a_category_is_tested_as_its_indicator():
    rows = CLUSTERED.with_columns(german=pl.col("country").eq_missing("DE"))
    findings = mls.check(rows, unit="id", covariates=["german", "country"], **SCHOOLS)
    figures = findings.filter(check="balance").select("subject", "p_value", "value", "std_error")
    assert figures["subject"][1:].to_list() == [
        f"country {value}" for value in ("= DE", "= UK", "= it's", "is NULL")
    ]
    assert figures.row(1)[1:] == pytest.approx(figures.row(0)[1:])


def test_covariates_may_have_any_type():
    kinds = {
        "category": pl.col("country").cast(pl.Categorical),
        "day": (pl.col("id") % 3).cast(pl.Date),
        "tags": pl.concat_list(pl.col("id") % 2),
        "money": pl.col("spend_pre").cast(pl.Decimal(20, 2)),
        "name": pl.format("user {}", "id"),
        "same": pl.lit(0.1),
        "empty": pl.lit(None),
    }
    findings = mls.check(PLAN.with_columns(**kinds), unit="id", covariates=list(kinds))
    assert findings.filter(check="post_treatment")["status"].to_list() == ["pass"] * 6 + ["skipped"]
    assert findings.filter(pl.col("subject").str.starts_with("name = ")).height == 20


def test_the_score_is_judged_within_the_arms():
    rows = PLAN.with_columns(pl.col("y") + TREATED * 10, same=1)
    findings = mls.check(rows, unit="id", metrics=["y", "noise", "same"], score="score")
    centred = rows.select(pl.col("y", "score") - pl.col("y", "score").mean().over("arm"))
    assert findings.filter(check="score")["status"].to_list() == ["pass", "warn", "skipped"]
    r2 = stats.pearsonr(*centred).statistic ** 2
    assert one(findings, "score", subject="y")["value"] == pytest.approx(r2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"arm": "school"}, "school has more than 100 labels"),
        ({"weights": [1, 1, 1]}, "one whole number for each of the 2 arms"),
        ({"arms": ["control"]}, "from 2 to 100 arms"),
        ({"missing": "drop"}, "missing must be one of"),
    ],
)
def test_bad_arguments_are_refused(plain_sql, arguments, message):
    for run in (mls.check, plain_sql.check):
        with pytest.raises(mls.InputError, match=message):
            run(PLAN, unit="id", **arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        STUDY | {"weights": [9, 1], "missing": "zero", "block": None},
        SCHOOLS | {"covariates": {"y": ["noise"]}, "arms": {"control": 1, "it's": 2}},
    ],
)
def test_duckdb_writes_the_same_sql_as_jinja(plain_sql, arguments):
    call = macro_call("check_sql", "plan", {"unit": "id"} | arguments)
    written = plain_sql.connection.execute(f"SELECT {call}").fetchone()[0]
    assert written.strip() == mls.to_sql("check", "plan", unit="id", **arguments)


def test_every_engine_agrees(any_warehouse):
    plan = mls.assign(USERS, unit="id", seed=1, weights=[3, 1], **SCHOOLS)
    rows = plan.with_columns(hidden("y", LUCK < 0.2 * TREATED), hidden("noise", LUCK < 0.2))
    rows = rows.drop("cluster")
    study = STUDY | SCHOOLS | {"unit": "id", "covariates": ["country", "noise"]}
    table = create_table(any_warehouse, "results", rows)
    assert_frame_equal(mls.check(table, **study), mls.check(rows, **study), abs_tol=1e-6)
    if any_warehouse.engine.dialect != "spark":
        for few in (0, 1, 5):
            expected = mls.check(rows.sort("id")[:few], unit="id", **STUDY)
            assert_frame_equal(
                mls.check(table.filter(table.id < few), unit="id", **STUDY), expected
            )


def test_a_time_that_treatment_moves_is_found(any_warehouse):
    def after(days):
        return pl.datetime(2024, 1, 1) + pl.duration(seconds=(86400 * days).cast(int))

    rows = PLAN.select(
        "id", "block", "arm", seen=after(LUCK + TREATED), born=after(999 * LUCK).dt.date()
    ).with_columns(is_even=pl.col("id") % 2 == 0)
    table = create_table(any_warehouse, "timed", rows)
    findings = mls.check(table, unit="id", covariates=["seen", "born", "is_even"])
    statuses = dict(findings.filter(check="balance")["subject", "status"].rows())
    assert statuses == {"seen": "fail", "born": "pass", "is_even": "pass"}


def test_each_block_may_have_its_own_shares():
    ramp = mls.assign(USERS.with_columns(pl.col("id") + 9000), unit="id", seed=1)
    plan = pl.concat([HOLDOUT, ramp.with_columns(pl.col("block") + 9000)])
    assert set(mls.check(plan, unit="id", **STUDY)["status"]) == {"pass"}
    is_lost = TREATED & pl.col("block").is_between(9001, 9030)
    thinned = plan.filter(~is_lost | (LUCK.rank().over("block", "arm") == 1))
    assert with_status(mls.check(thinned, unit="id"), "fail") == {"broken_blocks"}
