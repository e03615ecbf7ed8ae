"""The estimators that learn their adjustment, and so need Python.

The rows stay in an engine (workspace). Covariates become SQL expressions (features). Linear
methods fit (penalized) on what the engine sums (cross_products), and mlrate on a sample (mlrate).
Either way the rows only gain columns of predictions, which the macros then analyse (methods).
"""
