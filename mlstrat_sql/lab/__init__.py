"""Simulates experiments on a pretest table, to compare designs."""
