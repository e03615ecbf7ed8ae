"""Gathers what a report shows. Only sums leave the warehouse, once a table is large."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from mlstrat_sql import plots
from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.model import Model
from mlstrat_sql.operations.columns import Columns, Covariates, Names, plain
from mlstrat_sql.reporting import wording
from mlstrat_sql.reporting.numbers import counted
from mlstrat_sql.reporting.outlook import Outlook
from mlstrat_sql.reporting.page import Report, fill
from mlstrat_sql.reporting.wording import Effect, Statement
from mlstrat_sql.sql.render import evaluate, to_sql
from mlstrat_sql.tables import Source, WarehouseSource

MOST_ANSWERS = 4
MOST_UNITS_REDRAWN = 50_000  # The draws need every unit on the client.
TEST_ARGUMENTS = ("unit", "arm", "control", "block", "score", "cluster", "missing", "cap", "seed")


class Figure(NamedTuple):
    chart: plots.Chart
    caption: str


@dataclass
class Subject:
    """What a report is about. `arguments` are those of `analyze`, for the `rows`."""

    title: str
    rows: Source
    arguments: dict[str, Any]
    checks: pl.DataFrame
    facts: dict[str, str] = field(default_factory=dict)
    model: Model | None = None
    note: str = ""

    @cached_property
    def arms(self) -> pl.DataFrame:
        """The control comes first."""
        columns = Columns(self.rows)
        names = {role: columns.one(self.arguments[role]) for role in ("arm", "block", "cluster")}
        sizes = self.rows.query("arm_sizes", columns.used, **names)
        return sizes.sort(pl.col("arm") != self.control, "arm")

    @property
    def control(self) -> str:
        return str(evaluate("as_text", plain(self.arguments["control"])))

    @property
    def people(self) -> int:
        return int(self.arms["people"].sum())

    @property
    def blocks(self) -> int:
        return max(self.arms["blocks"], default=0)

    @property
    def dialect(self) -> str:
        return self.rows.engine.dialect if isinstance(self.rows, WarehouseSource) else "duckdb"

    @property
    def has_failed(self) -> bool:
        return "fail" in self.checks["status"]


def results_report(subject: Subject, analyze: Callable[[], pl.DataFrame]) -> Report:
    try:
        results = analyze()
    except InputError as refusal:
        if not subject.has_failed:
            raise
        answer = Statement("No effect can be estimated from this table.", str(refusal))
        return _report(subject, "Results", [answer], figures=list(_design_figures(subject)))
    effects = [Effect(row, subject.arguments.get("alpha", 0.05)) for row in results.to_dicts()]
    overall = [effect for effect in effects if effect.among is None]
    cautions = wording.remainder(overall[MOST_ANSWERS:]) + [subject.note] * bool(subject.note)
    cautions += wording.cautions(effects, subject.arguments)
    first, cause = overall[0].row, "The design" if subject.blocks > 1 else "The adjustment"
    return _report(
        subject,
        "Results",
        [e.statement(subject.control, not subject.has_failed) for e in overall[:MOST_ANSWERS]],
        saving=wording.saving_statement(
            first["variance_ratio"], subject.people, first["metric"], cause
        ),
        cautions=cautions,
        results=results,
        effects=effects,
        lead=_effects_figure(
            results.filter(pl.Series([effect.among is None for effect in effects])),
            f"Each arm less the control, with its {effects[0].level} interval.",
        ),
        figures=[*_result_figures(subject, results), *_design_figures(subject)],
        sql=_sql(subject, "analyze", subject.arguments),
    )


def checked_columns(
    metrics: Names, covariates: Covariates, ratios: object, balance: Iterable[str]
) -> dict[str, Any]:
    """The metrics and covariates of `check`: those of the analysis, and more for balance."""

    def flat(*groups: Any) -> list[str]:
        lists = [names for g in groups for names in (g.values() if isinstance(g, Mapping) else [g])]
        names = [name for given in lists for name in evaluate("name_list", "names", plain(given))]
        return list({name.lower(): name for name in names}.values())

    return {"metrics": flat(metrics, ratios), "covariates": flat(covariates, list(balance))}


def design_report(subject: Subject, outlook: Outlook, assignment: dict[str, Any] | None) -> Report:
    """`assignment` has the arguments of `assign`, where they are known."""
    return _report(
        subject,
        "Design",
        outlook.answers[:MOST_ANSWERS],
        saving=outlook.saving,
        cautions=outlook.cautions,
        lead=_drawn(outlook.basis, plots.power_curve, outlook.curve),
        figures=list(_design_figures(subject)),
        sql=assignment and _sql(subject, "assign", assignment),
    )


def _report(subject: Subject, kind: str, answers: list[Statement], **parts: Any) -> Report:
    absent: dict[str, Any] = dict.fromkeys(("saving", "results", "sql"))
    parts = absent | {"cautions": [], "effects": [], "lead": []} | parts
    parts["cautions"] = [*parts["cautions"], *(subject.model.notes if subject.model else ())]
    checks = subject.checks
    faults = checks.filter(status="fail")["detail"].to_list()
    size = f"in {counted(subject.arms.height, 'arm')} and {counted(subject.blocks, 'block')}"
    if subject.arguments["cluster"]:
        size += f", randomized as {counted(int(subject.arms['units'].sum()), 'cluster')}"
    saving = [parts["saving"]] if parts["saving"] and not faults else []
    tiles = [
        wording.checks_statement(checks),
        *saving,
        Statement(counted(subject.people, "unit"), size),
    ]
    alarm = f"Do not rely on {'this design' if kind == 'Design' else 'these results'} yet."
    html = fill(
        "report.html",
        subject=subject,
        kind=kind,
        written=datetime.now(UTC),
        alarm=alarm,
        faults=faults,
        answers=answers,
        tiles=tiles,
        findings=_findings(checks),
        **parts,
    )
    lines = [" ".join([alarm, *faults[:3]])] * bool(faults)
    lines += [f"{answer.headline} {answer.detail}" for answer in answers]
    lines += [f"{tile.headline}: {tile.detail}".rstrip(".") + "." for tile in tiles[:-1]]
    return Report(html, "\n".join(lines + parts["cautions"]), parts["results"], checks)


def _findings(checks: pl.DataFrame) -> list[list[dict[str, Any]]]:
    """The rows of each check, with the worst row and the worst check first."""
    rank = pl.col("status").replace_strict({"fail": 0, "warn": 1, "pass": 2}, default=3)
    ordered = checks.sort(rank, maintain_order=True)
    return [rows.to_dicts() for rows in ordered.partition_by("check")]


def _effects_figure(results: pl.DataFrame, caption: str) -> list[Figure]:
    metrics = results["metric"].unique(maintain_order=True)[:MOST_ANSWERS].to_list()
    return _drawn(caption, plots.effects, results.filter(pl.col("metric").is_in(metrics)))


def _result_figures(subject: Subject, results: pl.DataFrame) -> Iterator[Figure]:
    arguments, metric = subject.arguments, results["metric"][0]
    if "among" in results.columns:
        caption = "Segments whose intervals overlap may well have the same effect."
        yield from _effects_figure(results, caption)
    if metric in (arguments.get("ratios") or {}):
        return
    # The draws are of the default analysis, and are valid for one look.
    is_default = arguments.get("method", "auto") == "auto" and not arguments.get("anytime")
    if is_default and subject.people <= MOST_UNITS_REDRAWN:
        test = {name: arguments[name] for name in TEST_ARGUMENTS if name in arguments}
        covariates = arguments.get("covariates") or ()
        if isinstance(covariates, Mapping):
            by_name = {name.lower(): names for name, names in covariates.items()}
            covariates = by_name.get(metric.lower(), ())
        caption = (
            "The arms were dealt again, many times over. The further out the observed value "
            "lies, the harder it is to put down to chance."
        )
        test |= {"metrics": [metric], "covariates": covariates}
        yield from _drawn(caption, plots.randomization, subject.rows, **test)
    if arguments["score"]:
        roles = {name: arguments[name] for name in ("score", "arm")}
        roles |= {"control": subject.control, "missing": arguments.get("missing", "error")}
        caption = "Each tenth of the units by score. A score helps as far as the lines rise."
        yield from _drawn(
            caption, plots.score_against_outcome, subject.rows, outcome=metric, **roles
        )


def _design_figures(subject: Subject) -> Iterator[Figure]:
    caption = "Each arm less the control, before treatment. Bars span 95% of what chance gives."
    yield from _drawn(caption, plots.balance, subject.checks)
    if subject.model is not None:
        caption = "Each covariate's share of what the model explains."
        yield from _drawn(caption, plots.importances, subject.model)


def _drawn(caption: str, draw: Callable[..., plots.Chart], *data: Any, **keys: Any) -> list[Figure]:
    """A chart that has nothing to show, or too much, is left out."""
    with suppress(InputError):
        return [Figure(draw(*data, **keys), caption)]
    return []


def _sql(subject: Subject, operation: str, arguments: dict[str, Any]) -> dict[str, str] | None:
    """On a table with a stock name: the real one's own SQL could hold a password."""
    table = "results" if operation == "analyze" else "cohort"
    given = {name: plain(value) for name, value in arguments.items()}
    with suppress(InputError):  # A learned adjustment has no SQL.
        text = to_sql(operation, table, dialect=subject.dialect, **given)
        return {"operation": operation, "table": table, "text": text}
    return None
