import numpy as np
import polars as pl
import pytest

import mlstrat_sql as mls
from mlstrat_sql.learning.notes import ModelWarning

ROWS = 300
BASELINE, NOISE, OTHER = np.random.default_rng(0).normal(size=(3, ROWS))
SPEND = np.exp(BASELINE + NOISE) * (BASELINE + OTHER > 0)


def history(outcome=SPEND, **covariates):
    return pl.DataFrame({"before": BASELINE, **covariates, "spend": outcome}).with_row_index("id")


def fit(table, learner="ridge"):
    return mls.fit(table, unit="id", outcome="spend", learner=learner)


@pytest.mark.parametrize(
    "table",
    [
        history(leak=-100 * SPEND + NOISE),
        history(leak=np.log1p(SPEND)),
        history(leak=np.where(SPEND > 0, SPEND, np.nan)),
        history(SPEND > 0, leak=np.where(SPEND > 0, "bought", "left")),
    ],
    ids=["in other units", "transformed", "joined in for buyers", "as text"],
)
def test_a_covariate_that_all_but_equals_the_outcome_is_named(table):
    with pytest.warns(ModelWarning, match="^leak all but equals the outcome spend") as caught:
        model = fit(table)
    assert caught[0].filename == __file__
    assert mls.Model.from_bytes(model.to_bytes()).notes == [str(caught[0].message)]


def test_so_are_parts_that_add_up_to_it():
    with pytest.warns(ModelWarning, match="together all but equal"):
        fit(history(BASELINE + NOISE, rest=NOISE))


@pytest.mark.filterwarnings("error")
def test_neither_a_strong_baseline_nor_one_whale_gets_a_note():
    whale = 1e3 * (np.arange(ROWS) == 0)
    assert fit(history(BASELINE + NOISE / 4)).notes == []
    model = fit(history(BASELINE + NOISE + whale, earlier=OTHER + whale), "auto")
    assert model.r2 < 0.02  # No fold can foresee the whale, but the others are ranked well.
    assert model.notes == []


@pytest.mark.filterwarnings("ignore::mlstrat_sql.learning.notes.ModelWarning")
def test_sql_users_read_both_notes():
    with mls.connect() as warehouse:
        for table, note in [(history(NOISE), "next to nothing"), (history(c=SPEND), "c all but")]:
            warehouse.connection.register("history", table.to_arrow())
            query = "select mlstrat_fit('m', 'history', unit := 'id', outcome := 'spend')"
            assert note in warehouse.sql(query).item()
