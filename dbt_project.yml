name: mlstrat
version: "0.3.1"
config-version: 2
require-dbt-version: ">=1.8.0"
macro-paths: [macros]
test-paths: []  # tests/ holds the Python tests

# Runs after failed models too, which a post-hook does not.
on-run-end: "{{ mlstrat.drop_scratch_tables(results) }}"
