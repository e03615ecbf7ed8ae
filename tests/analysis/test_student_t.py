import itertools

import numpy as np
import polars as pl
import pytest
from scipy import stats

from mlstrat_sql.engines.in_process import query_frames
from mlstrat_sql.sql.render import render

DFS = [1, 1.3, 2, 3, 4.5, 10, 29, 100, 1e3, 1e5, 1e7, 1e9]
TS = [0, 1e-9, 1e-3, 0.1, 0.7, -1.96, 3, 6, 12, 25, 36, 1e3, 1e8, 1e40]


@pytest.mark.parametrize("alpha", [0.98, 0.49, 0.1, 0.05, 1e-3, 1e-6, 1e-12])
def test_tails_and_quantiles_equal_scipys(alpha):
    grid = pl.DataFrame(itertools.product(TS, DFS), schema={"t": float, "df": float}, orient="row")
    steps = render("student_t_steps", "tails", "grid", ["point"], f"{alpha}::double")
    result = query_frames(
        f"WITH {steps} FROM tails ORDER BY point", grid=grid.with_row_index("point")
    )
    expected = 2 * stats.t.sf(grid["t"].abs(), grid["df"])
    assert expected[expected > 0].min() < 1e-280
    np.testing.assert_allclose(result["p_value"], expected, rtol=1e-6, atol=1e-305)
    np.testing.assert_allclose(result["critical"], stats.t.isf(alpha / 2, grid["df"]), rtol=1e-6)
