"""Assigns a cohort's new units. The caller must be inside the store's `writing`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from mlstrat_sql.designs.arm_models import ArmModels, Scorer
from mlstrat_sql.engines import Engine
from mlstrat_sql.experiments.columns import as_first_recorded, as_recorded
from mlstrat_sql.experiments.design import Design
from mlstrat_sql.experiments.stores import Record, Store
from mlstrat_sql.tables import Source, WarehouseSource, with_roles


def store_first_wave(store: Store, record: Record, model: Scorer | None, cohort: Source) -> None:
    engine = store.engine
    with ExitStack() as tables:
        with cohort.placed_on(engine, cohort.columns) as relation:
            columns = as_first_recorded(store, WarehouseSource(engine, relation, cohort.columns))
            units = _held(tables, engine, f"select {columns} from {relation} as t")
        store.create(record, model, _assigned(tables, store, record.design, model, units, None))


def store_next_wave(store: Store, record: Record, model: Scorer | None, cohort: Source) -> int:
    """Returns the number of new units."""
    engine, design = store.engine, record.design
    ranked_on = [design.score] if model is None else model.covariates
    blocked_on = (*design.within, *design.bins, *design.match, *ranked_on)
    for name in filter(None, (design.unit, design.cluster, *blocked_on)):
        cohort.column(name, " The experiment's design needs it.")
    enrolled, added = store.assignments(record.table), design.added_columns
    types = store.column_types(enrolled)
    with_roles(cohort, design.assignment, WarehouseSource(engine, enrolled, list(types)))
    recorded = {name: native for name, native in types.items() if name not in added}
    unit = engine.quote(design.unit)
    with ExitStack() as tables:
        with cohort.placed_on(engine, cohort.named(*recorded)) as relation:
            source = WarehouseSource(engine, relation, cohort.columns)
            columns = as_recorded(store, source, recorded, ids=(design.unit, design.cluster))
            # next_wave would find the new units too, but only after all had been scored.
            new = (
                f"select * from (select {columns} from {relation} as t) as c "
                f"where not exists (select 1 from {enrolled} as e where e.{unit} = c.{unit})"
            )
            units = _held(tables, engine, new)
        if engine.query(f"select 1 as found from {units} limit 1").is_empty():
            return 0
        return store.append(record.table, _assigned(tables, store, design, model, units, enrolled))


def _held(tables: ExitStack, engine: Engine, sql: str) -> str:
    return tables.enter_context(engine.dropping(engine.snapshot(sql)))


def _assigned(
    tables: ExitStack,
    store: Store,
    design: Design,
    model: Scorer | None,
    units: str,
    enrolled: str | None,
) -> str:
    engine = store.engine
    source = WarehouseSource(engine, units, list(store.column_types(units)))
    with _prepared(source, design, model, enrolled) as (scored, formed):
        sql = engine.render("next_wave", scored, enrolled, **design.assignment, formed=formed)
        return _held(tables, engine, sql)


@contextmanager
def _prepared(
    units: WarehouseSource, design: Design, model: Scorer | None, enrolled: str | None
) -> Iterator[tuple[str, str | None]]:
    """The units with their scores, and the blocks that Python formed, where it must."""
    if design.blocking == "rank" and not isinstance(model, ArmModels):
        with units.scored(model) as scored:
            yield scored, None
        return

    from mlstrat_sql.designs.forming import formed_blocks

    engine, scored = units.engine, units.relation
    blocks = formed_blocks(units, units.columns, model, design.assignment, enrolled)
    with engine.dropping(engine.upload(blocks)) as formed:
        if model is not None:
            scored = engine.render("with_formed_score", scored, formed, design.unit)
        yield scored, formed
