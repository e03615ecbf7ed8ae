"""A column's name alone must not change what the analysis does with it."""

import polars as pl
import pytest
from learned_oracles import trial
from polars.testing import assert_frame_equal
from servers import create_table

import mlstrat_sql as mls

STUDY = {"unit": "id", "cluster": "cluster"}
ESTIMATE = ["effect", "std_error"]
IS_LATE = pl.col("id").rank().over("school") > 3


@pytest.fixture(scope="module")
def schools():
    return trial(500, cluster="school").with_columns(visits=pl.col("id") % 3)


@pytest.mark.parametrize("method", ["cuped", "cross_estimation"])
@pytest.mark.parametrize("renamed", ["y", "visits"])
def test_a_metric_or_covariate_named_wave_marks_no_latecomers(schools, method, renamed):
    def estimate(name):
        names = {"y": "y", "visits": "visits", renamed: name}
        study = {"metrics": names["y"], "covariates": ["x0", names["visits"]], "method": method}
        return mls.analyze(schools.rename(names), **STUDY, **study)[ESTIMATE]

    assert_frame_equal(estimate("wave"), estimate("other"))


def test_check_reads_a_metric_named_wave_as_any_other(schools):
    wave, other = (
        mls.check(schools.rename({"y": name}), **STUDY, metrics=name, covariates="x0")["p_value"]
        for name in ("wave", "other")
    )
    assert_frame_equal(wave.to_frame(), other.to_frame())


def test_an_enrolled_wave_marks_latecomers_even_as_a_covariate(any_warehouse, schools):
    enrolled = schools.with_columns(wave=1 + IS_LATE.cast(int), assigned_at=0)
    touched = enrolled.with_columns(x0=pl.when(IS_LATE).then("y").otherwise("x0"))
    study = STUDY | {"metrics": "y", "covariates": ["x0", "wave"]}
    result = mls.analyze(create_table(any_warehouse, "touched", touched), **study)
    assert_frame_equal(result[ESTIMATE], mls.analyze(enrolled, **study)[ESTIMATE])


def test_an_arm_named_assigned_arm_is_no_stored_experiment():
    is_buyer = pl.col("id") % 2 == 0
    frame = trial(200).rename({"arm": "assigned_arm"})
    frame = frame.with_columns(pl.when(is_buyer).then(name).alias(name) for name in ("y", "x0"))
    study = {"unit": "id", "arm": "assigned_arm", "metrics": "y", "covariates": "x0"}
    with pytest.raises(mls.InputError, match="x0 is NULL wherever y is"):
        mls.analyze(frame, **study, missing="zero")
    with pytest.raises(mls.InputError, match="x0 is NULL wherever y is zero"):
        mls.analyze(frame.with_columns(pl.col("y").fill_null(0)), **study, method="mlrate")
    findings = mls.check(frame, **study, missing="zero")
    assert findings.filter(status="fail")["check"].to_list() == ["post_treatment"]
