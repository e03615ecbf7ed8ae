"""Creating, enrolling and dropping from SQL, for a DuckDB connection that has Python."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from mlstrat_sql.engines.base import unique_name
from mlstrat_sql.engines.duckdb import DuckDB
from mlstrat_sql.errors import InputError
from mlstrat_sql.experiments.catalog import Catalog
from mlstrat_sql.experiments.tables import NamedSource
from mlstrat_sql.sql_functions.registry import called_from_sql, register_functions

# The functions work on a cursor, which would see neither temporary tables nor uncommitted rows.
# So a table reaches them as a value, with the type that Arrow alone would not keep.
_TABLE = """(
    SELECT {{{{'name': {name}, 'type': typeof(any_value(mlstrat_row)), 'rows': list(mlstrat_row)}}}}
    FROM query_table(coalesce({name}, cohort)) AS mlstrat_row WHERE {name} IS NOT NULL
)"""
_COHORT, _PRETEST = _TABLE.format(name="cohort"), _TABLE.format(name="pretest")

_DESIGN_DEFAULTS = {
    "unit": "NULL",
    "outcome": "NULL",
    "covariates": "NULL",
    "learner": "'auto'",
    "degree": "1",
    "treatment": "NULL",
    "model": "NULL",
    "seed": "NULL",
    "score": "'score'",
    "arms": "['control', 'treatment']",
    "weights": "NULL",
    "block_size": "NULL",
    "n_blocks": "NULL",
    "within": "NULL",
    "cluster": "NULL",
    "bins": "NULL",
    "match": "NULL",
    "blocking": "'auto'",
}
_KEYWORDS = ", ".join(f'"{name}" := {default}' for name, default in _DESIGN_DEFAULTS.items())
_PACKED = ", ".join(f'"{name}" := "{name}"' for name in _DESIGN_DEFAULTS)

MACROS = f"""
CREATE OR REPLACE TEMP MACRO mlstrat_design(name, cohort, pretest := NULL, {_KEYWORDS}) AS
    _mlstrat_design_{{key}}(
        '{{key}}', current_database(), name, struct_pack({_PACKED}), {_COHORT}, {_PRETEST}
    );
CREATE OR REPLACE TEMP MACRO mlstrat_enroll(name, cohort) AS
    _mlstrat_enroll_{{key}}('{{key}}', current_database(), name, {_COHORT});
CREATE OR REPLACE TEMP MACRO mlstrat_drop_experiment(name) AS
    _mlstrat_drop_{{key}}('{{key}}', current_database(), name);
"""


def register_experiment_functions(connection: duckdb.DuckDBPyConnection) -> None:
    """Give this connection the three functions. Nothing is written to its database."""
    register_functions(
        connection, {_design: "VARCHAR", _enroll: "BIGINT", _drop: "VARCHAR"}, MACROS
    )


def _design(key: Any, database: Any, names: Any, arguments: Any, cohort: Any, pretest: Any) -> Any:
    with _catalog(key, database, names) as (catalog, engine, name):
        experiment = catalog.design(
            name,
            cohort=_table(engine, cohort),
            pretest=_table(engine, pretest),
            **arguments[0].as_py(maps_as_pydicts="strict"),
        )
        return pa.array([repr(experiment)])


def _enroll(key: Any, database: Any, names: Any, cohort: Any) -> Any:
    with _catalog(key, database, names) as (catalog, engine, name):
        return pa.array([catalog.experiment(name).enroll(_table(engine, cohort))])


def _drop(key: Any, database: Any, names: Any) -> Any:
    with _catalog(key, database, names) as (catalog, _, name):
        catalog.drop_experiment(name)
        return pa.array([f"Dropped {name}."])


@contextmanager
def _catalog(key: Any, database: Any, names: Any) -> Iterator[tuple[Catalog, DuckDB, str]]:
    """The caller's database, on a cursor whose temporary tables end with the call."""
    with (
        called_from_sql(key) as context,
        context.cursor.cursor() as cursor,
        context.workers.stopped_by(cursor.interrupt),
    ):
        if len(names) != 1:
            raise InputError("Write to one experiment at a time, in a SELECT without FROM.")
        engine = DuckDB(cursor)
        engine.query(f"USE {engine.quote(database[0].as_py())}.main")
        yield Catalog(engine), engine, names[0].as_py()


def _table(engine: DuckDB, packed: Any) -> NamedSource | None:
    name, row_type, lists = packed.combine_chunks().flatten()
    if not name[0].is_valid:
        return None
    view = unique_name("frame")
    engine.connection.register(view, pa.table({"given": lists.flatten()}))
    table = engine.snapshot(f"SELECT unnest(CAST(given AS {row_type[0].as_py()})) FROM {view}")
    return NamedSource(
        engine, table, engine.query(f"FROM {table} LIMIT 0").columns, name[0].as_py()
    )
