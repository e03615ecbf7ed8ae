"""Any call gives the same result through polars, Ibis, DuckDB's macros and the command."""

import io
import itertools

import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given
from polars.testing import assert_frame_equal
from properties.cases import (
    EXACT_LAYOUT,
    assert_same,
    designs,
    examples,
    flags,
    studies,
    with_every_option,
)
from servers import create_table

import mlstrat_sql as mls
from mlstrat_cli import main

pytestmark = pytest.mark.xdist_group("postgres")
NUMBERS = itertools.count()


@pytest.fixture
def elsewhere(plain_sql, postgres_url, tmp_path):
    """Gives a call's result on each surface but polars."""

    def in_warehouse(warehouse, operation, case):
        table = create_table(warehouse, f"table_{next(NUMBERS)}", case.frame)
        result = case.on(table).run(operation)
        if operation != "assign":
            return result
        return warehouse.sql(f"select * from {warehouse.engine.relation(result)} as t")

    def by_command(operation, case, schema):
        case.frame.write_parquet(path := tmp_path / "table.parquet")
        line = [operation.replace("_", "-"), str(path), *flags(case.arguments), "--format=csv"]
        printed = CliRunner().invoke(main, line)
        assert printed.exit_code in (0, 3), printed.output
        return pl.read_csv(io.StringIO(printed.stdout), schema=schema)

    def results(operation, case, schema):
        yield by_command(operation, case, schema)
        yield in_warehouse(duck, operation, case)
        yield in_warehouse(postgres, operation, case)
        if "match" not in case.arguments:
            yield case.run(operation, plain_sql)

    with mls.connect() as duck, mls.connect(postgres_url) as postgres:
        yield results


@examples(5)
@given(case=designs())
def test_assign(elsewhere, case):
    expected = case.expected("assign").sort("id")
    for plan in elsewhere("assign", case, expected.schema):
        assert_frame_equal(plan.sort("id"), expected, check_exact=True)


@pytest.mark.parametrize("operation", ["analyze", "check"])
def test_closed_forms(elsewhere, operation):
    for case, expected in with_every_option(operation):
        for result in elsewhere(operation, case, expected.schema):
            assert_same(result, expected)


def test_exact_randomization_tests(elsewhere):
    for case, expected in with_every_option("randomization_test", EXACT_LAYOUT):
        assert expected["exact"].all()
        for result in elsewhere("randomization_test", case, expected.schema):
            assert_same(result, expected, 1e-6)


@examples(2)
@given(case=studies("randomization_test"))
def test_drawn_randomization_tests_agree_within_their_error(elsewhere, case):
    expected = case.expected("randomization_test")
    p, draws = expected["p_value"], case.arguments["draws"]
    error = (2 * (p * (1 - p) + 2 / draws) / draws).sqrt()  # Of a difference between two runs.
    reach = expected["effect"] - expected["ci_lower"]
    for result in elsewhere("randomization_test", case, expected.schema):
        assert_same(result["metric", "arm", "effect"], expected["metric", "arm", "effect"], 1e-6)
        assert ((result["p_value"] - p).abs() <= 4.5 * error).all()
        for limit in ("ci_lower", "ci_upper"):
            gap = (result[limit] - expected[limit]).abs()
            assert ((result[limit] == expected[limit]) | (gap <= 0.35 * reach)).all()
