"""Simulate experiments on a pretest table, to see what each design would gain."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from mlstrat_sql.errors import InputError, nearest
from mlstrat_sql.operations.columns import Columns, Names, plain
from mlstrat_sql.operations.fit import as_random_state
from mlstrat_sql.operations.pretest import Pretest, read_pretest
from mlstrat_sql.progress import progress
from mlstrat_sql.sql.render import evaluate
from mlstrat_sql.tables import TableLike, open_table
from mlstrat_sql.tables.source import DESIGN_COLUMNS

MOST_DRAWS_IN_ALL = 10_000_000


def compare_designs(
    pretest: TableLike,
    *,
    unit: str,
    outcome: str,
    covariates: Names | None = None,
    n: int = 32,
    strata: Names | Mapping[str, int | None] = (),
    designs: Names | None = None,
    splits: int = 50,
    draws: int = 1000,
    seed: int | str = 0,
    baseline: str | None = None,
    treatment: str | None = None,
    effects: str = "constant",
    block_size: int = 4,
    training_rows: int | None = None,
    detail: str = "summary",
) -> pl.DataFrame:
    """Each design's variance relative to complete randomization, its power and its share of wins.

    The pretest is split `splits` times into a cohort of `n` and rows to learn from. Each design
    allocates each cohort `draws` times, with the effect that gives complete randomization 70%
    power. `strata` are the columns of classical stratification, and `baseline` is CUPED's.

    `treatment` marks the treated units of an earlier experiment. With `effects="matched"`, a
    unit's treated outcome is that of its closest match among them. `detail` is `summary`, `splits`
    for each split's figures, or `distribution` for the density of each design's estimates.
    """
    from mlstrat_sql.lab import simulation, tables
    from mlstrat_sql.lab.contenders import is_number
    from mlstrat_sql.lab.splits import FEWEST_TRAINING_ROWS, draw_rounds, matched_twins, own_twins

    n, splits = _whole("n", n, 12, 20_000), _whole("splits", splits, 1, 10_000)
    draws = _whole("draws", draws, 100, MOST_DRAWS_IN_ALL // splits)
    if (block_size := _whole("block_size", block_size, 2, n)) % 2:
        raise InputError(f"block_size {block_size} cannot be split between two arms. Make it even.")
    if training_rows is not None:
        training_rows = _whole("training_rows", training_rows, FEWEST_TRAINING_ROWS, 1_000_000)
    evaluate("one_of", "detail", detail, ["summary", "splits", "distribution"])
    is_matched = evaluate("one_of", "effects", effects, ["constant", "matched"]) == "matched"
    names = _design_names(designs, treatment, is_matched)
    random_state = as_random_state(plain(seed))

    source = open_table(pretest)
    columns = Columns(source)
    listed = columns.several(list(strata) if isinstance(strata, Mapping) else strata)
    counts = strata.values() if isinstance(strata, Mapping) else [None] * len(listed)
    bins = {
        _clear(str(name)): count if count is None else _whole("Each number of bins", count, 2, 1000)
        for name, count in zip(listed, counts, strict=True)
    }
    baseline = columns.one(baseline)
    table = read_pretest(
        source,
        unit=unit,
        outcome=outcome,
        covariates=covariates,
        treatment=treatment,
        seed=random_state,
        others=columns.used,
    )
    if baseline is None and f"{table.outcome}_pre" in table.covariates:
        baseline = f"{table.outcome}_pre"
    if baseline is not None and not is_number(table.rows[baseline]):
        raise InputError(f"baseline must be a number, and {baseline} is not. Name another column.")
    table = _with_clear_names(table)
    for name, count in bins.items():
        if count and not is_number(table.rows[name]):
            raise InputError(f"{name} is not a number, so it has no bins. Map it to None.")

    random = np.random.RandomState(random_state)
    twins = matched_twins(table, n, random) if is_matched else own_twins(table)
    rounds = draw_rounds(table, twins, n, splits, training_rows, random)
    simulated = list(dict.fromkeys(["complete", *names]))
    settings = simulation.Settings(
        simulated, bins, baseline and _clear(baseline), block_size, draws, random_state
    )
    runs = list(progress(simulation.simulate(table, rounds, settings), "Comparing designs", splits))

    by_split = tables.by_split(runs, names)
    if detail == "splits":
        return by_split
    summary = tables.summary(by_split)
    if detail == "summary":
        return summary
    return tables.distributions(runs, names).join(summary, on="design", maintain_order="left")


def _whole(argument: str, value: Any, least: int, most: int) -> int:
    return int(evaluate("whole_number", argument, plain(value), least, most))


def _design_names(designs: Names | None, treatment: str | None, is_matched: bool) -> list[str]:
    from mlstrat_sql.lab.contenders import CONTENDERS, NEED_TREATED_UNITS, USUAL

    names: list[str] = evaluate(
        "name_list", "designs", USUAL if designs is None else plain(designs)
    )
    if not names:
        raise InputError(f"designs is empty. Leave it out, or choose from {', '.join(CONTENDERS)}.")
    for name in names:
        if name not in CONTENDERS:
            raise InputError(f"There is no design {name}. {nearest(name, list(CONTENDERS))}")
    needs = [name for name in names if name in NEED_TREATED_UNITS]
    if treatment is None and (needs or is_matched):
        raise InputError(
            f"{needs[0] if needs else 'Matching effects'} takes a pretest with treated units. "
            "Give the column that marks them as treatment."
        )
    return names


def _clear(name: str) -> str:
    """A name that assign does not keep for a column of its own."""
    return f"{name} (pretest)" if name.lower() in DESIGN_COLUMNS else name


def _with_clear_names(table: Pretest) -> Pretest:
    return table._replace(
        rows=table.rows.rename(_clear),
        outcome=_clear(table.outcome),
        covariates=[_clear(name) for name in table.covariates],
    )
