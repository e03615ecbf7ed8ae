"""The `mlstrat` command.

It is a package of its own so that `--help` need not import mlstrat_sql, which loads polars to
register `df.mlstrat`. `job`, `delivery` and `display` do, and load once a subcommand runs.
"""

from mlstrat_cli.commands import main

__all__ = ["main"]
