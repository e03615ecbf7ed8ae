"""Real experiments, against R's estimatr and two textbook randomization tests."""

import polars as pl
import pytest


@pytest.fixture
def reference(shared_data):
    def read(file, source):
        rows = pl.read_csv(shared_data / "reference.csv").filter(
            pl.col("source").str.contains(source), file=file
        )
        row = rows.row(0, named=True)
        frame = pl.read_csv(shared_data / file, infer_schema_length=None)
        if row["rows"] != "all":
            frame = frame.filter(pl.sql_expr(row["rows"]))
        arguments = {name: row[name] for name in ("arm", "control", "block", "cluster")}
        return frame, arguments | {"unit": "unit_id", "metrics": row["outcome"]}, row

    return read


@pytest.mark.parametrize(
    "file", ["electric_company.csv", "star_grade1.csv", "lalonde_nsw.csv", "actg175.csv"]
)
def test_difference_in_means(surface, reference, file):
    frame, arguments, expected = reference(file, "difference_in_means")
    result = surface.analyze(frame, estimand="sample", **arguments)
    for name in ("effect", "std_error", "df"):
        assert result[name].item() == pytest.approx(expected[name], rel=1e-9)
    assert result["p_value"].item() == pytest.approx(expected["p_value"], rel=1e-6, abs=0)


@pytest.mark.parametrize("file", ["lalonde_nsw.csv", "actg175.csv"])
def test_lin(surface, reference, file):
    frame, arguments, expected = reference(file, "lm_lin")
    covariates = expected["covariates"].split()
    result = surface.analyze(
        frame, method="lin", covariates=covariates, estimand="sample", **arguments
    )
    for name in ("effect", "std_error", "df"):
        assert result[name].item() == pytest.approx(expected[name], rel=1e-9)
    assert result["p_value"].item() == pytest.approx(expected["p_value"], rel=1e-6, abs=0)


def test_clusters(surface, reference):
    frame, arguments, expected = reference("brazil_fin_ed.csv", "CR2")
    result = surface.analyze(frame, estimand="sample", **arguments)
    assert result["effect"].item() == pytest.approx(expected["effect"], rel=1e-9)
    assert result["std_error"].item() == pytest.approx(expected["std_error"], rel=0.02)


@pytest.mark.parametrize("statistic", ["studentized", "difference"])
def test_the_exact_test_of_pairs(surface, reference, statistic):
    frame, arguments, expected = reference("gg_camerer_pairs.csv", "randomization")
    row = surface.randomization_test(frame, statistic=statistic, **arguments).row(0, named=True)
    assert (row["p_value"], row["exact"], row["draws"]) == (expected["p_value"], True, 131072)
    assert row["effect"] == pytest.approx(expected["effect"], rel=1e-9)


def test_the_monte_carlo_test_of_a_lottery(surface, reference):
    frame, arguments, expected = reference("gg_hajj.csv", "randomization")
    row = surface.randomization_test(frame, statistic="difference", **arguments).row(0, named=True)
    assert (row["exact"], row["draws"], row["notes"]) == (False, 9999, "")
    assert row["effect"] == pytest.approx(expected["effect"], rel=1e-9)
    assert row["p_value"] == pytest.approx(expected["p_value"], abs=0.002)  # Three standard errors.
