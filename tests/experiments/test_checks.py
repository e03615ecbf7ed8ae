"""check on a stored experiment, and the checks that its analysis runs, on both surfaces."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mlstrat_sql as mls


def lose(duck, where):
    duck.sql(f"DELETE FROM mlstrat.{duck.experiments()['assignments'].item()} WHERE {where}")


@pytest.mark.parametrize("design", [{"arms": {"old": 9, "new": 1}}, {"cluster": "school"}])
def test_it_is_check_under_the_stored_design(run, duck, users, spend, read, design):
    stored = read(duck.design("a", cohort=users, unit="id", score="before", **design))
    control = next(iter(design.get("arms", ["control"])))
    settled = {"unit": "id", "score": "score", "cluster": design.get("cluster"), "control": control}

    def assert_same(findings, expected):
        assert "fail" not in findings["status"]
        assert_frame_equal(findings, expected)

    assert_same(run(None, "check"), mls.check(stored, **settled))
    study = {"metrics": "spend", "covariates": ["region", "visits"], "missing": "attrition"}
    findings = run(spend[9:].with_columns(visits=0), "check", **study)
    assert findings["check", "status"].row(-1) == ("outcomes", "pass")
    assert_same(findings[:-1], mls.check(stored.join(spend[9:], "id", "left"), **settled, **study))


@pytest.mark.parametrize(
    ("change", "status", "detail"),
    [
        (lambda rows: pl.concat([rows, rows[:2]]), "fail", "id repeats in 2 of 122 rows"),
        (lambda rows: rows.cast({"id": pl.String}), "fail", "id is a number in the assignments"),
        (lambda rows: rows[:0], "fail", "No assigned unit has a row"),
        (lambda rows: rows, "warn", "unassigned units are left out: 20."),
    ],
)
def test_faulty_outcomes_are_a_row(run, duck, users, spend, change, status, detail):
    duck.design("a", cohort=users[:100], unit="id", score="before")
    row = run(change(spend), "check", metrics="spend").row(-1, named=True)
    assert (row["check"], row["status"]) == ("outcomes", status)
    assert detail in row["detail"]


def test_metrics_need_outcomes(run, duck, users):
    duck.design("a", cohort=users, unit="id", score="before")
    with pytest.raises(mls.InputError, match="Give a table of outcomes too"):
        run(None, "check", metrics="visits")


@pytest.mark.parametrize("operation", ["analyze", "randomization_test"])
def test_an_analysis_notes_lost_assignments(run, duck, users, spend, operation):
    duck.design("a", cohort=users, unit="id", score=None, weights=[1, 3])
    assert "check" not in run(spend, operation, metrics="spend")["notes"].item()
    lose(duck, "arm = 'treatment' AND id < 80")
    notes = run(spend, operation, metrics="spend")["notes"].item()
    assert notes.startswith("The check sample_ratio fails: treatment has")


def test_an_analysis_notes_a_lost_arm(run, duck, users, spend):
    duck.design("a", cohort=users, unit="id", score="before", arms=["control", "b", "c"])
    lose(duck, "arm = 'c'")
    assert "another arm has 0 of 80 units" in run(spend, metrics="spend")["notes"].item()


def test_an_analysis_notes_that_treatment_recruits(run, duck, users, spend, read):
    stored = read(duck.design("a", cohort=users, unit="id", score=None, cluster="school"))
    rows = stored.join(spend, on="id")
    recruits = rows.filter(arm="treatment").with_columns(pl.col("id") + 1000)
    notes = run(pl.concat([rows, recruits]), metrics="spend")["notes"].item()
    assert notes.startswith("The check cluster_sizes fails: The mean size of a cluster is 66.7 per")
