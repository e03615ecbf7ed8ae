"""The SQL functions for models, planning and stored experiments, which only DuckDB has."""
