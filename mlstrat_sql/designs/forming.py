"""Brings a cohort to Python and forms its blocks, for macros/design/formed.sql to randomize."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from mlstrat_sql.arrays import Floats, Integers
from mlstrat_sql.designs import distances
from mlstrat_sql.designs.arm_models import ArmModels, Scorer
from mlstrat_sql.designs.matching import LARGEST_BLOCK, match
from mlstrat_sql.engines.base import unique_name
from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.covariates import TEXT_TYPES, is_empty
from mlstrat_sql.learning.model import Model
from mlstrat_sql.series import unnamed
from mlstrat_sql.sql.render import evaluate
from mlstrat_sql.tables import Source, WarehouseSource, open_table
from mlstrat_sql.threads import ONE_BLAS_THREAD

MANY_UNITS = 30


def formed_blocks(
    cohort: Source,
    columns: Sequence[str],
    scorer: Scorer | None,
    arguments: Mapping[str, Any],
    enrolled: str | None = None,
) -> pl.DataFrame:
    """Each `unit`'s `formed_block` and, with a model, its `score`.

    `arguments` are those of assign, which read `columns`. A cluster that is already `enrolled`
    takes no part.
    """
    design = evaluate("design", **arguments)
    _check(design, scorer)
    covariates = [] if scorer is None else [cohort.column(name) for name in scorer.covariates]
    names = list(dict.fromkeys([*design["match"], *covariates]))
    unscored = design if scorer is None else design | {"score": None, "adds_score": True}
    rows, values = _read(cohort, columns, names, design=unscored, enrolled=enrolled)
    keys = rows.select("tie_key", "group_key").drop_nulls()
    if enrolled is None:  # A later wave may be too small for anything to repeat, and must enrol.
        _require_shared_values([values[name] for name in design["match"]], keys, design)
    with ONE_BLAS_THREAD:
        blocks, scores = _form(design, scorer, values, keys)
    formed = {"unit": rows["unit"], "formed_block": blocks}
    return pl.DataFrame(formed if scores is None else formed | {"score": scores})


def _read(
    cohort: Source, columns: Sequence[str], names: Sequence[str], **arguments: object
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The units' keys and their values of `names`, in an order that is the same everywhere."""

    def keyed(table: Source, carried: Sequence[str]) -> pl.DataFrame:
        rows = table.query("units_to_block", [*columns, *carried], columns=carried, **arguments)
        return rows.sort("tie_key", "unit", nulls_last=True)

    if isinstance(cohort, WarehouseSource):
        rows = keyed(cohort, names)
        return rows, pl.DataFrame([rows[f"column_{i}"].alias(name) for i, name in enumerate(names)])
    # A frame's values stay out of DuckDB, which would not give every type back as it was.
    frame, row = cohort.frame([*columns, *names]), unique_name("row")
    rows = keyed(open_table(frame.with_row_index(row)), [row])
    return rows, frame[rows["column_0"]]


def _check(design: Mapping[str, Any], scorer: Scorer | None) -> None:
    blocking = design["blocking"]
    if blocking == "proximity" and not isinstance(scorer, Model):
        raise InputError("The blocking proximity needs a forest. Give a model from fit as score.")
    if blocking == "kmeans" and not (design["match"] or isinstance(scorer, ArmModels)):
        raise InputError(
            "The blocking kmeans needs predicted outcomes. Give the models of fit_arms as score, "
            "columns as match, or in a stored experiment a pretest and its treatment column."
        )
    if blocking == "propensity" and not (isinstance(scorer, ArmModels) and scorer.propensity):
        raise InputError(
            "The blocking propensity needs the models of fit_arms(..., self_selected=True) as "
            "score, or in a stored experiment a pretest and its treatment column."
        )
    if blocking not in ("rank", "propensity") and design["block_size"] > LARGEST_BLOCK:
        raise InputError(
            f"A matched block has at most {LARGEST_BLOCK:,} units, and this design asks for "
            f"{design['block_size']:,}. Use a smaller block_size, or rounder weights."
        )


def _require_shared_values(
    columns: Sequence[pl.Series], keys: pl.DataFrame, design: Mapping[str, Any]
) -> None:
    """A column in which no two units are alike would leave the blocks to chance, unnoticed."""
    idle = [column for column in columns if _brings_none_closer(column, keys["tie_key"])]
    units = keys["tie_key"].n_unique()
    # Among a few units a useful text may happen not to repeat, and other columns then decide.
    if idle and units >= (2 * design["block_size"] if len(idle) == len(columns) else MANY_UNITS):
        name, known = idle[0].name, unnamed(idle[0]).drop_nulls()
        if idle[0].dtype not in TEXT_TYPES or known.is_empty():
            raise InputError(f"{name} is NULL in every row. Fill it in, or leave it out of match.")
        raise InputError(
            f"No two {'clusters' if design['cluster'] else 'units'} have the same {name} (for "
            f"example {known[0]!r}), and text is matched only with its equal. Cast it if it holds "
            "numbers or dates, group its values, or leave it out of match."
        )


def _brings_none_closer(column: pl.Series, randomized: pl.Series) -> bool:
    if column.dtype not in TEXT_TYPES:
        return is_empty(column)
    pairs = pl.DataFrame({"text": column, "owner": randomized}).drop_nulls().unique()
    return not pairs["text"].is_duplicated().any()


def _form(
    design: Mapping[str, Any], scorer: Scorer | None, values: pl.DataFrame, keys: pl.DataFrame
) -> tuple[Integers, Floats | None]:
    """`keys` has the first rows of `values`: those that are to be randomized."""
    blocking, new = design["blocking"], keys.height
    models = (scorer.untreated, scorer.treated) if isinstance(scorer, ArmModels) else (scorer,)
    outcomes = np.array([model.predict(values).to_numpy() for model in models if model])
    scores = None if scorer is None else outcomes.mean(axis=0)
    blocks = np.zeros(values.height, np.int64)
    if blocking == "rank" or not new:
        return blocks, scores
    _, firsts, cluster = np.unique(keys["tie_key"].to_numpy(), True, True)
    means = distances.averaging(cluster)

    if blocking == "propensity":
        assert isinstance(scorer, ArmModels)
        assert scorer.propensity is not None
        chances = scorer.propensity.predict(values).to_numpy(writable=True)
        chances[:new] = (means @ chances[:new])[cluster]
        return (chances > 0.5).astype(np.int64), np.where(chances > 0.5, outcomes[1], outcomes[0])

    if blocking == "proximity":
        assert isinstance(scorer, Model)
        columns = [values[open_table(values).column(name)] for name in scorer.covariates]
        space = distances.proximity(scorer, columns, outcomes[0, :new], means)
    else:
        matched = [values[name].head(new) for name in design["match"]]
        points = means @ (distances.coordinates(matched) if matched else outcomes.T[:new])
        space = distances.kmeans(points) if blocking == "kmeans" else distances.mahalanobis(points)
    group = keys["group_key"].to_numpy()[firsts]
    order = np.argsort(group, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(group[order])) + 1)
    blocks[:new] = match(space, groups, design["block_size"])[cluster]
    return blocks, scores
