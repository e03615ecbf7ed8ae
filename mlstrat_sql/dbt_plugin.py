"""Gives dbt-duckdb's models the SQL functions that need Python. A profile names this module."""

import duckdb
from dbt.adapters.duckdb.plugins import BasePlugin

from mlstrat_sql.sql_functions.models import register_model_functions
from mlstrat_sql.sql_functions.planning import register_planning_functions


class Plugin(BasePlugin):
    def configure_cursor(self, cursor: duckdb.DuckDBPyConnection) -> None:
        # Each model runs on a cursor of its own, which does not see the connection's TEMP macros.
        register_model_functions(cursor)
        register_planning_functions(cursor)
