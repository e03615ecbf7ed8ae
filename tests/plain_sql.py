"""Calls the DuckDB macros as an analyst would type them."""

from functools import partialmethod

import duckdb

from mlstrat_sql import InputError


def as_sql(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_sql(k)}: {as_sql(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_sql, value)) + "]"
    return "NULL" if value is None else repr(value)


def macro_call(macro, table, arguments):
    keywords = "".join(f", {name} := {as_sql(value)}" for name, value in arguments.items())
    return f"mlstrat_{macro}({as_sql(table)}{keywords})"


class PlainSql:
    def __init__(self, connection):
        self.connection = connection

    def run(self, operation, frame, select="*", **arguments):
        self.connection.register("given", frame.to_arrow())
        self.connection.execute("CREATE OR REPLACE TEMP TABLE rows AS FROM given")
        query = f"SELECT {select} FROM {macro_call(operation, 'rows', arguments)}"
        try:
            return self.connection.execute(query).pl()
        except duckdb.InvalidInputException as error:
            prefix = "Invalid Input Error: mlstrat: "
            assert str(error).startswith(prefix)  # noqa: PT017
            raise InputError(str(error).removeprefix(prefix).split("\n\nLINE 1")[0]) from None

    assign = partialmethod(run, "assign")
    analyze = partialmethod(run, "analyze")
    randomization_test = partialmethod(run, "randomization_test")
    check = partialmethod(run, "check")
