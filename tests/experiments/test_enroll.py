import uuid
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mlstrat_sql as mls


def test_tiny_waves_move_nobody_and_can_be_analysed(warehouse, users, spend, read):
    experiment = warehouse.design("a", cohort=users[:0], unit="id", score="before")
    size = 0
    for wave in (3, 8, 1, 2, 3):
        before, size = read(experiment), size + wave
        assert experiment.enroll(users[:size].with_columns(pl.col("before") * size)) == wave
        assert read(experiment)[: before.height].rows() == before.rows()
    result = experiment.analyze(spend, metrics="spend").row(0, named=True)
    assert (result["n"] + result["n_control"], result["std_error"] > 0) == (17, True)


def test_columns_are_matched_by_name(warehouse, users, read):
    experiment = warehouse.design("a", cohort=users[:8], unit="id", score="before")
    later = users[:16].select("school", "region", BEFORE="before", arm=pl.lit("mine"), id="id")
    with pytest.warns(UserWarning, match="no column visits, so new units get NULL"):
        experiment.enroll(later)
    stored = read(experiment)
    visits = pl.when(pl.col("id") < 8).then("visits")
    assert_frame_equal(stored[users.columns], users[:16].with_columns(visits))
    assert set(stored["arm"]) == {"control", "treatment"}


def test_the_score_may_be_spelled_in_capitals(warehouse, users, spend):
    cohort = users.select("id", Score="before")
    experiment = warehouse.design("a", cohort=cohort[:60], unit="id")
    assert experiment.enroll(cohort) == 60
    assert experiment.analyze(spend, metrics="spend")["method"].item() == "cuped"


def test_a_column_that_the_design_needs_cannot_go(duck, users, history):
    fitted = {"pretest": history, "outcome": "spend", "covariates": "visits", "learner": "ols"}
    experiment = duck.design("a", cohort=users[:8], unit="id", within="region", **fitted)
    for name in ("id", "visits", "region"):
        with pytest.raises(mls.InputError, match=f"no column {name}"):
            experiment.enroll(users.drop(name))


def test_types_may_change_while_values_do_not(warehouse, read):
    warehouse.sql("CREATE TYPE tier AS ENUM ('free', 'paid')")
    warehouse.sql("""
        CREATE TABLE first AS SELECT
            1::int AS id, 'free'::tier AS tier, 'ab'::varchar(2) AS code,
            1.5::decimal(4, 1) AS price, 7::smallint AS visits, DATE '2026-01-01' AS joined""")
    experiment = warehouse.design("a", cohort="first", unit="id", score=None)
    row = {
        "id": 2**53 + 1,
        "tier": "gold",
        "code": "long",
        "price": 2.5,
        "visits": 3.0,
        "joined": None,
    }
    assert experiment.enroll(pl.DataFrame([row])) == 1
    assert read(experiment)[list(row)].rows() == [
        (1, "free", "ab", 1.5, 7, date(2026, 1, 1)),
        tuple(row.values()),
    ]
    for change, message in [
        ({"price": 2.55}, "price is .* cannot hold all its values"),
        ({"price": 12345.0}, "price is .* cannot hold all its values"),
        ({"id": 2.5}, "id is .* fractional or too large"),
        ({"id": 2.0**53}, "id is .* fractional or too large"),
        ({"id": "001"}, "id is .* cannot be compared"),
        ({"joined": "2026-01-02"}, "joined is .* cannot be compared"),
    ]:
        with pytest.raises(mls.InputError, match=message):
            experiment.enroll(pl.DataFrame([row | {"id": 3} | change]))


def test_a_frame_can_name_units_that_are_stored_as_uuids(warehouse):
    ids = [str(uuid.UUID(int=number * 11)) for number in range(8)]
    warehouse.sql(f"CREATE TABLE first AS SELECT '{ids[1]}'::uuid AS id")
    experiment = warehouse.design("a", cohort="first", unit="id", score=None)
    assert experiment.enroll(pl.DataFrame({"id": ids})) == 7
    result = experiment.analyze(pl.DataFrame({"id": ids, "y": range(8)}), metrics="y")
    assert (result["n"] + result["n_control"]).item() == 8


@pytest.mark.parametrize(("ids", "message"), [([9, 9], "id repeats"), ([9, None], "id is NULL")])
def test_a_faulty_wave_is_refused_whole(warehouse, ids, message):
    experiment = warehouse.design("a", cohort=pl.DataFrame({"id": [1, 2]}), unit="id", score=None)
    with pytest.raises(mls.InputError, match=message):
        experiment.enroll(pl.DataFrame({"id": [1, 5, *ids]}))
    assert experiment.enroll(pl.DataFrame({"id": [5, 9]})) == 2
