"""Charts of results and of data, which show in a notebook. Matplotlib loads when one is drawn."""

from mlstrat_sql.plots.chart import Chart
from mlstrat_sql.plots.draws import randomization
from mlstrat_sql.plots.planning import designs, power_curve
from mlstrat_sql.plots.results import balance, effects
from mlstrat_sql.plots.scores import importances, score_against_outcome

__all__ = [
    "Chart",
    "balance",
    "designs",
    "effects",
    "importances",
    "power_curve",
    "randomization",
    "score_against_outcome",
]
