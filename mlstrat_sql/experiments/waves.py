"""Assigns a cohort's new units. What comes out is ready to be stored."""

from collections.abc import Iterator
from contextlib import contextmanager

from mlstrat_sql.experiments.columns import as_first_recorded, as_recorded
from mlstrat_sql.experiments.design import Design
from mlstrat_sql.experiments.stores import Store
from mlstrat_sql.learning.model import Model
from mlstrat_sql.tables import Source, WarehouseSource


@contextmanager
def first_wave(store: Store, design: Design, model: Model | None, cohort: Source) -> Iterator[str]:
    with cohort.placed_on(store.engine, cohort.columns) as relation:
        columns = as_first_recorded(store, WarehouseSource(store.engine, relation, cohort.columns))
        with _wave(store, design, model, f"select {columns} from {relation} as t", None) as wave:
            yield wave


@contextmanager
def later_wave(
    store: Store, design: Design, model: Model | None, cohort: Source, enrolled: str
) -> Iterator[str]:
    engine, types, added = store.engine, store.column_types(enrolled), design.added_columns
    recorded = {name: kind for name, kind in types.items() if name not in added}
    ranked_on = [design.score] if model is None else model.covariates
    for name in filter(None, (design.unit, design.cluster, *design.within, *ranked_on)):
        cohort.column(name, " The experiment's design needs it.")
    present, unit = cohort.named(*recorded), engine.quote(design.unit)
    with cohort.placed_on(engine, present) as relation:
        source = WarehouseSource(engine, relation, cohort.columns)
        columns = as_recorded(store, source, recorded, ids=(design.unit, design.cluster))
        # next_wave would find the new units too, but only after all had been scored.
        new_units = f"""
            select * from (select {columns} from {relation} as t) as c
            where not exists (select 1 from {enrolled} as e where e.{unit} = c.{unit})"""
        with _wave(store, design, model, new_units, enrolled) as wave:
            yield wave


@contextmanager
def _wave(
    store: Store, design: Design, model: Model | None, units: str, enrolled: str | None
) -> Iterator[str]:
    engine = store.engine
    with engine.dropping(engine.snapshot(units)) as cohort:
        source = WarehouseSource(engine, cohort, list(store.column_types(cohort)))
        with source.scored(model) as scored:
            wave = engine.snapshot(
                engine.render("next_wave", scored, enrolled, **design.assignment)
            )
    with engine.dropping(wave):
        yield wave
