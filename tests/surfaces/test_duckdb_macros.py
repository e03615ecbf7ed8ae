import inspect

import pytest
from plain_sql import macro_call

import mlstrat_sql as mls
from mlstrat_sql.sql.compiler import definition
from mlstrat_sql.sql.package import OPERATIONS
from mlstrat_sql.sql_functions.experiment_macros import ANALYSES

STUDIES = [
    {"metrics": "y"},
    {"metrics": ["y", "it's"], "score": "s", "control": 0, "block": None, "alpha": 1e-5},
    {
        "metrics": ["a", "b", "c"],
        "covariates": {"a": ["x", "[w, 'v']"], "c": ["x"]},
        "missing": "zero",
    },
    {"metrics": "y", "covariates": ["x", "w"], "score": "s", "cluster": "c", "control": True},
]
CALLS = [
    ("assign", {"seed": "it's"}),
    ("assign", {"seed": -3, "score": None, "within": ["a", 'b"']}),
    ("assign", {"seed": 2**70, "arms": {"a": 30, "b": 20, "c": 10}, "cluster": "c", "within": "g"}),
    ("assign", {"seed": 1, "arms": [0, 1], "weights": [9, 1], "n_blocks": 5, "score": "s"}),
    *((operation, study) for operation in ("analyze", "randomization_test") for study in STUDIES),
    ("analyze", STUDIES[3] | {"method": "difference", "estimand": "sample"}),
    (
        "randomization_test",
        STUDIES[0] | {"statistic": "difference", "alternative": "less", "draws": 9},
    ),
]


@pytest.mark.parametrize(("operation", "arguments"), CALLS)
def test_duckdb_writes_the_same_sql_as_jinja(plain_sql, operation, arguments):
    arguments = {"unit": "id"} | arguments
    query = f"SELECT {macro_call(f'{operation}_sql', 'my table', arguments)}"
    written = plain_sql.connection.execute(query).fetchone()[0]
    assert written.strip() == mls.to_sql(operation, "my table", **arguments)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_python_has_the_macros_arguments_and_defaults(operation):
    macro = definition(operation)
    parameters = inspect.signature(getattr(mls, operation)).parameters
    assert set(parameters) == {argument.name for argument in macro.args}
    for argument, default in zip(macro.args[-len(macro.defaults) :], macro.defaults, strict=True):
        own = parameters[argument.name].default
        own = None if own is inspect.Parameter.empty else own
        assert default.as_const() == (list(own) if isinstance(own, tuple) else own)


def test_installing_twice_saves_only_the_public_macros(tmp_path):
    for _ in range(2):
        with mls.connect(tmp_path / "shop.duckdb") as warehouse:
            warehouse.install()
            saved = warehouse.sql("FROM duckdb_functions() WHERE database_name = 'shop'")
    expected = [f"mlstrat_{name}{suffix}" for name in OPERATIONS for suffix in ("", "_sql")]
    expected += ["mlstrat_assignments", *(f"mlstrat_experiment_{name}" for name in ANALYSES)]
    assert sorted(saved["function_name"]) == sorted(expected)


def test_a_view_that_changes_between_scans_is_read_once(plain_sql):
    plain_sql.connection.execute(
        "CREATE TEMP VIEW drawn AS SELECT range AS id, 1 AS score "
        "FROM range(99999) ORDER BY random() LIMIT 40"
    )
    assert (
        len(plain_sql.connection.sql("FROM mlstrat_assign('drawn', unit := 'id', seed := 1)")) == 40
    )
