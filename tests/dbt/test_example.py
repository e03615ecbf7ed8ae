"""examples/dbt_shop, from seeds to effects, against the same job in Python."""

import runpy
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mlstrat_sql as mls

EXAMPLE = Path(__file__).parents[2] / "examples" / "dbt_shop"
USERS, ORDERS = (
    pl.read_csv(EXAMPLE / "seeds" / f"{name}.csv", try_parse_dates=True)
    for name in ("users", "orders")
)
EVENTS = {"unit": "user_id", "time": "ordered_on", "values": "spend"}
COVARIATES = ["plan", "events_pre", "spend_pre", "spend_30d_pre", "recency_pre"]
STUDY = {"unit": "user_id", "metrics": "spend", "score": "score", "covariates": "spend_pre"}
LAUNCH, LATER = date(2026, 3, 1), date(2026, 4, 1)


def users_on(day, **window):
    users = USERS.filter(pl.col("signed_up") < day).drop("signed_up")
    return mls.unit_table(users, ORDERS, **EVENTS, as_of=day, lookback=90, **window)


def assert_same(built, expected):
    assert_frame_equal(
        built[expected.columns], expected, check_row_order=False, check_dtypes=False, rel_tol=1e-9
    )


def test_the_script_makes_the_seeds():
    made = runpy.run_path(str(EXAMPLE / "make_seeds.py"))["shop"]()
    assert_frame_equal(made["users"], USERS)
    assert_frame_equal(made["orders"], ORDERS)


@pytest.mark.parametrize("engine", ["duckdb"])
def test_the_script_makes_a_macro_that_scores_as_the_plugin_does(project):
    project.copy_example()
    project.dbt("build", "--select", "+scored")
    Path("macros/spend_score.sql").unlink()
    runpy.run_path("make_score_macro.py")
    project.write(
        "models/in_sql.sql", "select user_id, {{ spend_score() }} as score from checkout.cohort"
    )
    project.dbt("run", "--select", "in_sql")
    assert_same(project.read("scored"), project.read("in_sql"))


def test_two_waves_from_seeds_to_effects(project):
    project.copy_example()
    project.dbt("build", "--exclude", "outcomes+")
    later = ["--select", "cohort+", "--full-refresh", "--vars", f"today: '{LATER}'"]
    is_duckdb = project.engine == "duckdb"
    project.dbt("build", *later, *["--exclude", "findings", "daily"] * (not is_duckdb))

    pretest = users_on(date(2026, 1, 1), horizon=28)
    assert_same(project.read("pretest"), pretest)
    model = mls.fit(
        pretest, unit="user_id", outcome="spend", covariates=COVARIATES, learner="ridge"
    )
    design = {"unit": "user_id", "seed": "checkout", "score": model}
    first = mls.assign(users_on(LAUNCH), **design)
    second = mls.assign(users_on(LATER).join(first, on="user_id", how="anti"), **design)
    assignments = pl.concat(
        [
            first.with_columns(wave=1, enrolled_on=LAUNCH),
            second.with_columns(pl.col("block") + first["block"].max(), wave=2, enrolled_on=LATER),
        ]
    )
    assert_same(project.read("assignments"), assignments)

    results = mls.unit_table(
        assignments, ORDERS, **EVENTS, as_of="enrolled_on", horizon=28, through="2026-05-01"
    ).with_columns(pl.col("spend") + 6 * (pl.col("arm") == "treatment"))
    assert results.height == USERS.height
    assert_same(project.read("effects"), mls.analyze(results, **STUDY))

    built = project.read("randomization").row(0, named=True)
    tested = mls.randomization_test(results, **STUDY, draws=99_999).row(0, named=True)
    p_value = tested["p_value"]
    assert built["effect"] == pytest.approx(tested["effect"], rel=1e-9)
    assert built["p_value"] == pytest.approx(p_value, abs=4 * (p_value / 1999) ** 0.5 + 1 / 2000)

    models = {path.stem for path in (EXAMPLE / "models").glob("*.sql")}
    assert project.tables() <= models | {"users", "orders"}

    if is_duckdb:
        daily = mls.analyze(results, **STUDY, anytime=True, planned_units=400)
        assert_same(project.read("daily"), daily)
        project.sql("update checkout.outcomes set spend_pre = 99 where arm = 'treatment'")
        stopped = project.problems("build", "--select", "findings+")
        assert {"daily", "effects", "randomization"} < stopped.keys()
        assert_same(project.read("daily"), daily)
