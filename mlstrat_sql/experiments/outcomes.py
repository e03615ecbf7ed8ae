"""Joins a table of outcomes to an experiment's assignments."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from mlstrat_sql.experiments.stores import Record, Store
from mlstrat_sql.operations.columns import Columns, Covariates, Names
from mlstrat_sql.tables import Source, WarehouseSource


class Joined(NamedTuple):
    """The rows to analyse, the arguments that describe them, and what was left out."""

    rows: WarehouseSource
    arguments: dict[str, Any]
    note: str


@contextmanager
def joined_outcomes(
    store: Store, record: Record, outcomes: Source, metrics: Names, covariates: Covariates
) -> Iterator[Joined]:
    engine, design = store.engine, record.design
    assignments = store.assignments(record.table)
    recorded = WarehouseSource(engine, assignments, list(store.column_types(assignments)))
    measured = Columns(outcomes)

    def from_snapshot(names: Names | None) -> list[str]:
        advice = " Covariates come from the cohort, as it was at enrolment."
        listed = [] if names is None else [names] if isinstance(names, str) else names
        return [recorded.column(name, advice) for name in listed]

    study: dict[str, Any] = {
        "metrics": measured.several(metrics),
        "covariates": (
            {measured.one(metric): from_snapshot(names) for metric, names in covariates.items()}
            if isinstance(covariates, Mapping)
            else from_snapshot(covariates)
        ),
    }
    # The macros' name for each column, and the table's if it has one.
    columns: dict[str, str | None] = {name: name for name in measured.used}
    for name in filter(None, (design.cluster, "wave", design.unit)):
        is_there = name == design.unit or outcomes.named(name)
        columns.pop(next(iter(outcomes.named(name)), name), None)
        columns[name] = measured.one(name) if is_there else None
    items = ", ".join(
        f"{f't.{engine.quote(own)}' if own else 'cast(null as integer)'} as {engine.quote(name)}"
        for name, own in columns.items()
    )

    with ExitStack() as stack:
        given = stack.enter_context(outcomes.placed_on(engine, measured.used))
        read_once = engine.snapshot(f"select {items} from {given} as t")
        stack.enter_context(engine.dropping(read_once))
        tables = (assignments, read_once, design.unit, design.cluster)
        joined = engine.snapshot(engine.render("join_outcomes", *tables, **study))
        stack.enter_context(engine.dropping(joined))
        rows = WarehouseSource(engine, joined, list(store.column_types(joined)))
        note = engine.query(engine.render("outcomes_note", *tables)).item()
        yield Joined(rows, design.analysis | study, note)
