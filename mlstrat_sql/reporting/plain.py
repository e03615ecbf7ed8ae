"""The report on a table of results, or on a plan."""

import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from mlstrat_sql.errors import InputError, nearest
from mlstrat_sql.operations.analyze import analyze
from mlstrat_sql.operations.check import check
from mlstrat_sql.operations.columns import Columns, Covariates, Names, Ratios
from mlstrat_sql.reporting.compose import Subject, checked_columns, design_report, results_report
from mlstrat_sql.reporting.numbers import counted
from mlstrat_sql.reporting.outlook import Outlook, assumed_outlook, rehearsed_outlook
from mlstrat_sql.reporting.page import Report, require_html
from mlstrat_sql.tables import Source, TableLike, open_table

LARGEST_BLOCK = 200  # Beyond it, blocks are taken for strata.


def report(
    data: TableLike,
    *,
    unit: str,
    path: str | os.PathLike[str] | None = None,
    title: str = "Experiment",
    metrics: Names = (),
    ratios: Ratios | None = None,
    arm: str = "arm",
    control: str | int | bool = "control",
    block: str | None = "block",
    score: str | None = None,
    covariates: Covariates = (),
    cluster: str | None = None,
    missing: str = "error",
    balance: Names = (),
    arms: Sequence[str | int] | Mapping[Any, int] | None = None,
    weights: Sequence[int] | None = None,
    pretest: TableLike | None = None,
    outcome: str | None = None,
    **options: Any,
) -> Report:
    """One page of HTML with the answer, its charts and its checks, written to `path` if given.

    The arguments and further `options` are those of `analyze`, with `arms` and `weights` for
    `check`. `balance` names more columns to compare between the arms. Without `metrics` it is a
    design report, which takes the detectable effect from a `pretest` table and its `outcome`.
    """
    has_outcomes = bool(checked_columns(metrics, (), ratios, ())["metrics"])
    require_report_options(path, options, has_outcomes, pretest is not None or outcome is not None)
    source = open_table(data)
    design: dict[str, Any] = {"unit": unit, "arm": arm, "control": control, "block": block}
    design |= {"score": score, "cluster": cluster, "missing": missing}
    checked = checked_columns(metrics, covariates, ratios, Columns(source).several(balance))
    checks = check(source, **design, **checked, arms=arms, weights=weights)
    arguments = design | {"metrics": metrics, "ratios": ratios, "covariates": covariates} | options
    facts = {"Unit": unit, "Clusters": cluster, "Blocks": block or "none", "Score": score}
    facts |= {"Control": str(control), "Seed": "not recorded in the table"}
    subject = Subject(title, source, arguments, checks, {k: v for k, v in facts.items() if v})
    if subject.control not in subject.arms["arm"]:
        del subject.facts["Control"]
    if has_outcomes:
        subject.note = source.note
        written = results_report(subject, lambda: analyze(source, **arguments))
    else:
        written = design_report(subject, _outlook(subject, pretest, outcome), None)
    if path is not None:
        written.save(path)
    return written


def require_report_options(
    path: str | os.PathLike[str] | None, options: dict[str, Any], has_outcomes: bool, plans: bool
) -> None:
    """Before any long work."""
    if path is not None:
        require_html(path)
    if has_outcomes and plans:
        raise InputError("pretest and outcome are for a design report. Leave them out, or metrics.")
    known = list(inspect.signature(analyze).parameters)[1:]
    for name in options:
        if name not in known:
            raise InputError(f"A report has no option {name}. {nearest(name, known)}")


def _outlook(subject: Subject, pretest: TableLike | None, outcome: str | None) -> Outlook:
    given, design = subject.arguments, _design_of(subject)
    if pretest is None and outcome is None:
        return assumed_outlook(None, subject.arms, **design, score=None)
    if pretest is None or outcome is None:
        raise InputError("The detectable effect takes both a pretest table and its outcome.")
    history = open_table(pretest)
    ranking: dict[str, Any] = {"score": given["score"]}
    guess = []
    if given["score"] is None and subject.blocks > 1:
        guess = ["The blocks get no credit here. Name the score that they were ranked on."]
    if given["score"] is not None and given["score"].lower() == "score":  # As assign names it.
        roles = given["unit"], outcome, given["cluster"], "score"
        inputs = history.shared_with(subject.rows, *roles)
        if copied := _copied_to_score(subject.rows, inputs):
            ranking = {"score": copied}
        else:
            ranking = {"covariates": inputs}
            guess = [
                "The table does not record its model, so the figure is for one that was learned "
                f"from the {counted(len(inputs), 'column')} that it shares with the pretest."
            ]
    adjusted = checked_columns((), given["covariates"], None, ())["covariates"]
    study = {"unit": given["unit"], "cluster": given["cluster"], "adjust_for": adjusted}
    found = rehearsed_outlook(history, subject.arms, outcome=outcome, **study, **design, **ranking)
    return replace(found, cautions=[*found.cautions, *guess])


def _copied_to_score(plan: Source, inputs: list[str]) -> str | None:
    """The column that the plan was ranked on, if it was not ranked on a model."""
    own = [plan.column(name) for name in inputs]
    kinds = plan.schema(own) if own else {}
    numbers = [name for name, kind in kinds.items() if kind.is_numeric() or kind == pl.Boolean]
    if not numbers:
        return None
    score = plan.column("score")
    counts = plan.query("differences_from", [score, *numbers], column=score, others=numbers).row(0)
    return next((name for name, count in zip(numbers, counts, strict=True) if not count), None)


def _design_of(subject: Subject) -> dict[str, Any]:
    """The arguments of `power` that the table's counts imply."""
    units, blocks = subject.arms["units"], max(subject.blocks, 1)
    size = sum(units) // blocks
    is_small = blocks > 1 and size <= LARGEST_BLOCK
    cycle = size if is_small else min(sum(units), 100)
    weights = [max(round(cycle * count / sum(units)), 1) for count in units]
    layout = {"block_size": sum(weights)} if is_small else {"n_blocks": blocks}
    if subject.arguments["score"] is None and not is_small:
        layout = {}
    design = {"arms": subject.arms["arm"].to_list(), "weights": weights, **layout}
    return design | {"alpha": subject.arguments.get("alpha", 0.05)}
