"""Gives dbt-duckdb's models mlstrat_fit and mlstrat_predict. A profile names this module."""

import duckdb
from dbt.adapters.duckdb.plugins import BasePlugin

from mlstrat_sql.engines.duckdb_models import register_model_functions


class Plugin(BasePlugin):
    def configure_cursor(self, cursor: duckdb.DuckDBPyConnection) -> None:
        # Each model runs on a cursor of its own, which does not see the connection's TEMP macros.
        register_model_functions(cursor)
