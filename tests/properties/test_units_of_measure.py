"""Shifting or scaling a metric moves the result as it must, and a covariate not at all."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from properties.cases import assert_same, examples, studies

# Columns of a result that are in the metric's units: differences, and then levels.
DIFFERENCES = r"^((complier_)?(effect|std_error)|(complier_|lee_)?ci_.*|lee_(lower|upper))$"
LEVELS = r"^(control_mean|capped_at)$"

scales = st.sampled_from([1e9, 1e-9, 7.0, 0.1])
shifts = st.sampled_from([1e9, -1e9, -3.0])
operations = pytest.mark.parametrize("operation", ["analyze", "randomization_test", "check"])


def of_y1(pattern, change):
    """Changes these columns in the rows of the metric y1."""
    columns = pl.col(pattern)
    return pl.when(pl.col("metric") == "y1").then(change(columns)).otherwise(columns)


def figures(result):
    """The words quote values, which move."""
    return result.drop("notes", "detail", strict=False)


def moved(case, **columns):
    return case.on(case.frame.with_columns(**columns))


@pytest.mark.parametrize("operation", ["analyze", "randomization_test"])
@examples(4)
@given(data=st.data(), scale=scales)
def test_scaling_a_metric_scales_its_effect(operation, data, scale):
    missing = data.draw(st.sampled_from(["error", "zero", "attrition"]))
    case = data.draw(studies(operation, missing=missing))
    expected = case.expected(operation)
    result = moved(case, y1=pl.col("y1") * scale).run(operation)
    back = [of_y1(pattern, lambda column: column / scale) for pattern in (DIFFERENCES, LEVELS)]
    assert_same(figures(result.with_columns(back)), figures(expected))


@operations
@examples(3)
@given(data=st.data(), shift=shifts)
def test_shifting_a_metric_moves_only_its_level_and_lift(operation, data, shift):
    case = data.draw(studies(operation))
    expected = case.expected(operation)
    result = moved(case, y1=pl.col("y1") + shift).run(operation)
    if operation == "analyze":
        result = result.with_columns(of_y1(LEVELS, lambda column: column - shift))
    unmoved = pl.exclude("^lift.*$")
    # A mean near a billion is itself only known to 1e-7.
    assert_same(figures(result).select(unmoved), figures(expected).select(unmoved), 1e-4)


@examples(3)
@given(studies("analyze", cap=None))
def test_negating_a_metric_mirrors_its_interval(case):
    expected = case.expected("analyze")
    result = moved(case, y1=-pl.col("y1")).run("analyze")
    mirrored = {name: name for name in ("effect", "complier_effect", "control_mean")}
    for stem in ("ci", "complier_ci", "lee", "lee_ci"):
        mirrored |= {f"{stem}_lower": f"{stem}_upper", f"{stem}_upper": f"{stem}_lower"}
    result = result.with_columns(
        pl.when(metric="y1").then(-pl.col(other)).otherwise(name).alias(name)
        for name, other in mirrored.items()
        if name in result.columns
    )
    assert_same(figures(result), figures(expected))


@operations
@examples(3)
@given(data=st.data(), shift=shifts, scale=scales)
def test_the_units_of_covariates_and_of_the_score_do_not_matter(operation, data, shift, scale):
    case = data.draw(studies(operation, covariates=["x1", "x2"]).filter(adjusts))
    expected = case.expected(operation)
    changes = [lambda x: x + shift, lambda x: x * scale, lambda x: (x + shift) * 2.0**-40]
    changes = data.draw(st.permutations(changes))
    columns = {
        n: change(pl.col(n)) for n, change in zip(["x1", "x2", "rank"], changes, strict=True)
    }
    assert_same(figures(moved(case, **columns).run(operation)), figures(expected), 1e-4)


def adjusts(case):
    return case.arguments.get("method") != "difference"
