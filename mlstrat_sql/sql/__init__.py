"""Turns the dbt package in macros/ into SQL: rendered for a call, or compiled for DuckDB."""
