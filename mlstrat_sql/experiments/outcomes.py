"""Joins a table of outcomes to an experiment's assignments."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.experiments.design import Design
from mlstrat_sql.experiments.options import JOIN_OPTIONS, NO_OUTCOMES
from mlstrat_sql.experiments.stores import Record, Store
from mlstrat_sql.operations.columns import Columns, plain
from mlstrat_sql.tables import Source, WarehouseSource, with_roles


@dataclass(frozen=True)
class Joined:
    """The rows to analyse, and the arguments that describe them."""

    rows: WarehouseSource
    arguments: dict[str, Any]
    # The assignments, the outcomes, and their columns for the unit and the cluster.
    _tables: tuple[str, str, str, str | None]

    @property
    def note(self) -> str:
        """What was left out or filled in."""
        return str(self._query("outcomes_note", self._tables, "missing", "anytime").item())

    def finding(self) -> pl.DataFrame:
        """The note, or a fault of the outcomes, as a row for `check`."""
        return self._query("outcomes_finding", self._tables, "missing")

    def failed_checks(self) -> str:
        """The failures among the checks that cost little."""
        tables = (self.rows.relation, *self._tables[2:])
        study = ("control", "metrics", "ratios", "missing")
        return str(self._query("failed_checks_note", tables, *study).item())

    def _query(self, macro: str, tables: Iterable[str | None], *options: str) -> pl.DataFrame:
        engine, given = self.rows.engine, (plain(self.arguments.get(name)) for name in options)
        return engine.query(engine.render(macro, *tables, *given))


@contextmanager
def joined_outcomes(
    store: Store, record: Record, outcomes: Source | None, options: dict[str, Any], *, refuses: bool
) -> Iterator[Joined]:
    """Without `outcomes`, the rows are the assignments alone."""
    engine, design = store.engine, record.design
    assignments = store.assignments(record.table)
    recorded = WarehouseSource(engine, assignments, list(store.column_types(assignments)))
    if outcomes is None:
        if any(plain(options.get(name)) for name in ("metrics", "ratios", "exposed", "received")):
            raise InputError(NO_OUTCOMES)
        no_rows = f"(select * from {assignments} as t where false)"
        outcomes = WarehouseSource(engine, no_rows, recorded.columns)
    with_roles(outcomes, options | {"unit": design.unit, "cluster": design.cluster}, recorded)
    measured = Columns(outcomes)
    options = options | _spelled(options, measured, Columns(recorded))
    items = ", ".join(
        f"{f't.{engine.quote(own)}' if own else 'cast(null as integer)'} as {engine.quote(name)}"
        for name, own in _outcome_columns(design, outcomes, measured).items()
    )

    with ExitStack() as stack:
        given = stack.enter_context(outcomes.placed_on(engine, measured.used))
        read_once = engine.snapshot(f"select {items} from {given} as t")
        stack.enter_context(engine.dropping(read_once))
        tables = (assignments, read_once, design.unit, design.cluster)
        reading = (plain(options.get(name)) for name in JOIN_OPTIONS)
        joined = engine.snapshot(engine.render("join_outcomes", *tables, *reading, refuses))
        stack.enter_context(engine.dropping(joined))
        rows = WarehouseSource(engine, joined, list(store.column_types(joined)))
        yield Joined(rows, design.analysis | options, tables)


def _spelled(options: dict[str, Any], measured: Columns, recorded: Columns) -> dict[str, Any]:
    """The options that name columns, each as the table that must have them spells them."""

    def from_snapshot(names: Any) -> list[str | None]:
        advice = " Covariates and segments come from the cohort, as it was at enrolment."
        is_many = isinstance(names, Iterable) and not isinstance(names, str)
        listed = names if is_many else [] if names is None else [names]
        return [recorded.one(name, advice) for name in listed]

    def lists(value: Any, spell: Callable[[Any], Any]) -> Any:
        is_mapping = isinstance(value, Mapping)
        return {key: spell(names) for key, names in value.items()} if is_mapping else spell(value)

    spellers: dict[str, Callable[[Any], Any]] = {
        "metrics": measured.several,
        "ratios": lambda ratios: lists(ratios, measured.several),
        "exposed": measured.one,
        "received": measured.one,
        "covariates": lambda covariates: lists(covariates, from_snapshot),
        "by": from_snapshot,
    }
    given = (name for name in spellers if options.get(name) is not None)
    return {name: spellers[name](options[name]) for name in given}


def _outcome_columns(design: Design, outcomes: Source, measured: Columns) -> dict[str, str | None]:
    """The macros' name for each column that they read, and the table's if it has one."""
    columns: dict[str, str | None] = {name: name for name in measured.used}
    for name in filter(None, (design.cluster, "wave", design.unit)):
        is_there = name == design.unit or outcomes.named(name)
        columns.pop(next(iter(outcomes.named(name)), name), None)
        columns[name] = measured.one(name) if is_there else None
    return columns
