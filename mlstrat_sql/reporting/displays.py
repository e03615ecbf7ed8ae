"""The few lines of HTML that a notebook shows for a model or an experiment."""

from typing import TYPE_CHECKING

from mlstrat_sql.learning.model import Model
from mlstrat_sql.reporting.numbers import counted
from mlstrat_sql.reporting.page import fill
from mlstrat_sql.reporting.stored import design_facts, model_facts

if TYPE_CHECKING:
    from mlstrat_sql.experiments.experiment import Experiment

MOST_COVARIATES = 8


def model_html(model: Model) -> str:
    facts = model_facts(model) | {"Inputs": counted(len(model.covariates), "covariate")}
    shares = model.importances.drop_nulls().head(MOST_COVARIATES).rows()
    return fill("display.html", title="Model", facts=facts, shares=shares, notes=model.notes)


def experiment_html(experiment: "Experiment") -> str:
    """From the design alone, so that showing it runs no query."""
    title, facts = f"Experiment {experiment.name}", design_facts(experiment.design)
    return fill("display.html", title=title, facts=facts, shares=[], notes=[])
