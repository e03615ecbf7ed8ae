import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from mlstrat_sql.learning.ridge import ShortlistedRidge


@pytest.mark.parametrize("signal", [0, 0.2, 1000])
@pytest.mark.parametrize("rows", [30, 5000])
def test_the_shortlist_leaves_the_fit_as_it_was_to_the_last_bit(rows, signal):
    random = np.random.RandomState(0)
    indicators = np.eye(4)[random.randint(4, size=rows)]  # They add up to a constant.
    design = np.column_stack([random.normal(size=(rows, 6)), indicators])
    design -= design.mean(axis=0)
    outcome = 3 + signal * design[:, ::2].sum(axis=1) + random.normal(size=rows)
    penalties = rows * np.geomspace(1e-6, 1e3, 28)
    ours, theirs = (kind(penalties).fit(design, outcome) for kind in (ShortlistedRidge, RidgeCV))
    assert len(ours.alphas) < 5
    assert (ours.alpha_, ours.coef_.tolist()) == (theirs.alpha_, theirs.coef_.tolist())
