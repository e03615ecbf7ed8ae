"""What is particular to an engine in Python: running SQL and moving data."""
