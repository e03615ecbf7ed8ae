"""Score 500,000 rows with 100 deep trees, beside scikit-learn's predict on the same forest."""

import duckdb
import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestRegressor

import mlstrat_sql as mls
from mlstrat_sql.sql_functions.model_store import save_model

TRAINING_ROWS = 20_000
SCORED_ROWS = 500_000
COVARIATES = [f"x{index}" for index in range(20)]


def jobs():
    random = np.random.default_rng(0)
    history = random.normal(size=(TRAINING_ROWS, len(COVARIATES)))
    signal = history[:, 0] + history[:, 1] * history[:, 2] + np.sin(2 * history[:, 3])
    forest = RandomForestRegressor(
        100, max_features=1 / 3, min_samples_split=6, n_jobs=-1, random_state=0
    ).fit(history, signal + random.normal(size=TRAINING_ROWS))
    model = mls.Model.from_sklearn(forest, COVARIATES)

    # The peer gets its input in the form that it works on, so that it converts nothing.
    matrix = random.normal(size=(SCORED_ROWS, len(COVARIATES))).astype(np.float32)
    cohort = pl.DataFrame(matrix.astype(np.float64), schema=COVARIATES, orient="row")
    connection = duckdb.connect()
    connection.from_arrow(cohort.to_arrow()).create("cohort")
    save_model(connection, "forest", model)
    warehouse = mls.connect(connection)

    def peer():
        return forest.predict(matrix)

    def from_python():
        return model.predict(cohort)

    def from_sql():
        return warehouse.sql("SELECT mlstrat_predict('forest', c) AS score FROM cohort c")["score"]

    expected = peer()
    for surface, ours, target in (("Python", from_python, 4), ("SQL", from_sql, 3)):
        np.testing.assert_allclose(ours().to_numpy(), expected, rtol=0, atol=1e-12)
        job = f"Score 500k rows with 100 deep trees, from {surface}"
        yield job, "scikit-learn's predict", peer, ours, target
