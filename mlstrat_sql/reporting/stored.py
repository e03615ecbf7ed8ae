"""The report on a stored experiment."""

import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlstrat_sql.errors import InputError
from mlstrat_sql.experiments.design import Design
from mlstrat_sql.experiments.tables import find_table
from mlstrat_sql.files import FORMATS
from mlstrat_sql.learning.model import Model
from mlstrat_sql.operations.analyze import analyze
from mlstrat_sql.operations.columns import Covariates, Names
from mlstrat_sql.reporting.compose import Subject, checked_columns, design_report, results_report
from mlstrat_sql.reporting.outlook import Outlook, assumed_outlook, rehearsed_outlook
from mlstrat_sql.reporting.page import Report
from mlstrat_sql.reporting.plain import require_report_options
from mlstrat_sql.tables import TableLike

if TYPE_CHECKING:
    from mlstrat_sql.experiments.experiment import Experiment

MOST_BALANCED = 12  # Of a model's covariates, the most important.


def experiment_report(
    experiment: "Experiment",
    outcomes: TableLike | None,
    path: str | os.PathLike[str] | None,
    metrics: Names,
    covariates: Covariates,
    options: dict[str, Any],
) -> Report:
    """Beside those of `analyze`, the options are `title`, `balance`, `pretest` and `outcome`."""
    options, design = dict(options), experiment.design
    title, balance = options.pop("title", None) or experiment.name, options.pop("balance", ())
    pretest, outcome = options.pop("pretest", None), options.pop("outcome", None)
    plans = pretest is not None or outcome is not None
    require_report_options(path, options, outcomes is not None, plans)
    model = experiment.model if isinstance(experiment.model, Model) else None
    inputs = model.importances["covariate"][:MOST_BALANCED].to_list() if model else []
    balanced = [*([balance] if isinstance(balance, str) else balance), *inputs, *design.match]
    checked = checked_columns(metrics, covariates, options.get("ratios"), balanced)
    shared = {name: options[name] for name in ("control", "missing") if name in options}
    checks = experiment.check(outcomes, **checked, **shared)
    facts = design_facts(design) | (model_facts(model) if model else {})
    study = {"metrics": metrics, "covariates": covariates, **options}

    with ExitStack() as stack:
        refusal = None
        try:
            joined = stack.enter_context(experiment.joined(outcomes, **study))
        except InputError as error:  # The checks may still have something to say.
            refusal, joined = error, stack.enter_context(experiment.joined(None))

        def estimate() -> Any:
            if refusal is not None:
                raise refusal
            return analyze(joined.rows, **joined.arguments)

        subject = Subject(title, joined.rows, joined.arguments, checks, facts, model)
        if outcomes is None and refusal is None:
            outlook = _outlook(experiment, subject, pretest, outcome)
            written = design_report(subject, outlook, design.assignment)
        else:
            subject.note = "" if refusal else joined.note
            written = results_report(subject, estimate)
    if path is not None:
        written.save(path)
    return written


def _outlook(
    experiment: "Experiment", subject: Subject, pretest: TableLike | None, outcome: str | None
) -> Outlook:
    """From the pretest table that is given, or else from the design's own if it is still there."""
    design, model = experiment.design, subject.model
    layout: dict[str, Any] = {"arms": design.arms, "weights": design.weights}
    layout |= {"block_size": design.block_size, "n_blocks": design.n_blocks}
    layout |= {"control": subject.control, "alpha": subject.arguments.get("alpha", 0.05)}
    is_ranked = design.blocking == "rank" and design.has_model == (model is not None)
    ranking: dict[str, Any] = {"score": design.score if is_ranked else None}
    if model is not None and is_ranked:
        from mlstrat_sql.learning.learners import NAMES

        learner = next((name for name in (design.learner, model.learner) if name in NAMES), "auto")
        ranking = {"covariates": model.covariates, "learner": learner, "degree": design.degree}
    adjusted = checked_columns((), subject.arguments.get("covariates", ()), None, ())["covariates"]
    study = {"unit": design.unit, "cluster": design.cluster, "adjust_for": adjusted}
    study |= {"within": design.within, "bins": design.bins, **layout, **ranking}

    def rehearsed(table: TableLike) -> Outlook:
        if table is None or (measured := outcome or design.outcome) is None:
            raise InputError("The detectable effect takes both a pretest table and its outcome.")
        return rehearsed_outlook(
            find_table(experiment._store, table), subject.arms, outcome=measured, **study
        )

    # Only a file's name is remembered, and the one in this folder may be another.
    own = None if Path(design.pretest or "").suffix.lower() in FORMATS else design.pretest
    if pretest is not None or outcome is not None:
        return rehearsed(own if pretest is None else pretest)
    if is_ranked:
        with suppress(InputError):
            return rehearsed(own)
    r2 = model.r2 if model and is_ranked else None
    return assumed_outlook(r2, subject.arms, **layout, score=design.score and "score")


def design_facts(design: Design) -> dict[str, str]:
    ranked_on = "a model's score" if design.has_model else design.score
    if design.block_size:
        blocks = f"of {design.block_size}"
    else:
        blocks = f"{design.n_blocks} strata" if design.n_blocks else "one for each group"
    if design.blocking != "rank":
        blocks += f", formed by {design.blocking}"
    elif ranked_on:
        blocks += f", ranked on {ranked_on}"
    bins = [f"{name} ({count} bins)" for name, count in design.bins.items()]
    weights = zip(design.arms, design.weights, strict=True)
    facts = {
        "Unit": design.unit,
        "Clusters": design.cluster,
        "Arms": ", ".join(f"{arm} ({weight})" for arm, weight in weights),
        "Blocks": blocks,
        "Matched on": ", ".join(design.match),
        "Within": ", ".join([*design.within, *bins]),
        "Seed": design.seed,
        "Cohort": _without_secrets(design.cohort),
        "Pretest": _without_secrets(design.pretest),
        "Predicts": design.outcome,
    }
    return {name: value for name, value in facts.items() if value}


def model_facts(model: Model) -> dict[str, str]:
    r2 = {} if model.r2 is None else {"R²": f"{model.r2:.2f}, out of sample"}
    return {"Learner": model.learner, **r2}


def _without_secrets(table: str | None) -> str | None:
    """DuckDB takes a URL for a table's name, and a URL may hold a password or a token."""
    return table and re.sub(r"(?s)://.*", "://…", table)
