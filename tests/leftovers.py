"""What the tests of reliability share: a small cohort, and a look at what is left behind."""

import polars as pl

COHORT = pl.select(id=pl.int_range(60)).with_columns(
    x=pl.col("id").sin(), y=pl.col("id").sin() + pl.col("id") % 7
)

TEMPORARY = {
    "duckdb": "SELECT table_name FROM information_schema.tables WHERE table_catalog = 'temp'",
    "postgres": "SELECT relname FROM pg_class WHERE relpersistence = 't' AND relkind IN ('r', 'v')",
    "spark": "SHOW VIEWS",
}


def temporary(warehouse):
    """The product's temporary tables and views, which the next call finds."""
    cells = warehouse.sql(TEMPORARY[warehouse.engine.dialect]).iter_rows()
    return [cell for row in cells for cell in row if str(cell).startswith("mlstrat_")]
