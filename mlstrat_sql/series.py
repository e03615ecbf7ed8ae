"""A safe way to compute with a column whose name a user chose."""

import polars as pl


def unnamed(column: pl.Series) -> pl.Series:
    """Most methods of a Series look it up by name, and would take ^a$ for a pattern."""
    return column.alias("")
