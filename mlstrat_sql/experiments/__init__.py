"""Experiments that are stored in a warehouse. docs/stored-experiments.md describes the format."""
