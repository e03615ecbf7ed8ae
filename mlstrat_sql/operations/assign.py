"""Rank a cohort, cut it into blocks and randomize within each."""

from collections.abc import Mapping, Sequence
from typing import Any

from mlstrat_sql.designs.arm_models import ArmModels, Scorer, blocking_for
from mlstrat_sql.errors import InputError
from mlstrat_sql.operations.columns import Columns, Names, arm_labels, plain
from mlstrat_sql.sql.render import evaluate
from mlstrat_sql.tables import TableLike, open_table, with_roles
from mlstrat_sql.tables.source import DESIGN_COLUMNS


def assign(
    cohort: TableLike,
    *,
    unit: str,
    seed: str | int,
    score: str | Scorer | None = "score",
    arms: Sequence[str | int] | Mapping[Any, int] = ("control", "treatment"),
    weights: Sequence[int] | None = None,
    block_size: int | None = None,
    n_blocks: int | None = None,
    within: Names = (),
    cluster: str | None = None,
    bins: Mapping[str, int] | None = None,
    match: Names = (),
    blocking: str = "auto",
) -> Any:
    """The cohort, as the same kind of table, with `score`, `block`, `arm` and `probability`.

    Units are ranked on `score`, a column or a model, separately in each group of `within`. They
    are cut into blocks of `block_size` (by default the smallest that gives each arm two units) or
    into `n_blocks` quantile strata. `score=None` randomizes each group whole. `arms` lists the
    names, or maps them to whole-number weights. With `cluster`, whole clusters are randomized.

    `bins` maps numeric columns to a number of quantile bins, which are groups like those of
    `within`. With `match`, blocks are matched on the Mahalanobis distance in those columns instead
    of ranked. `blocking` names the method: `rank`, `mahalanobis`, `proximity` in the trees of the
    model, or with the models of `fit_arms`, `kmeans` or `propensity`.

    The arms depend only on the units, their scores and these arguments. Give each experiment its
    own `seed`.
    """
    source = open_table(cohort)
    columns = Columns(source, *DESIGN_COLUMNS)
    model = score if isinstance(score, Scorer) else None
    if model is not None and source.named("score"):
        raise InputError(
            "The cohort already has a column named score, which the model's would replace. "
            "Rename or drop it, or rank on it with score='score'."
        )
    advice = " Give a model or a column as score, or score=None to randomize without one."
    matched = Columns(source).several(match)  # Only Python reads these.
    if isinstance(bins, Mapping):
        names = evaluate("name_list", "bins", columns.several(list(bins)))
        bins = dict(zip(names, bins.values(), strict=True))
    arguments = {
        "unit": columns.one(unit),
        "seed": plain(seed),
        "score": "score" if isinstance(score, Scorer) else columns.one(score, advice),
        "arms": arm_labels(arms),
        "weights": plain(weights),
        "block_size": block_size,
        "n_blocks": n_blocks,
        "within": columns.several(within),
        "cluster": columns.one(cluster),
        "bins": bins,
        "match": matched,
        "blocking": blocking_for(blocking, matched, model),
    }
    if evaluate("design", **arguments)["blocking"] == "rank" and not isinstance(model, ArmModels):
        return source.assign(columns.used, model, arguments)

    from mlstrat_sql.designs.forming import formed_blocks

    formed = formed_blocks(with_roles(source, arguments), columns.used, model, arguments)
    return source.extend(
        "assign_formed",
        columns.used,
        open_table(formed),
        formed.columns,
        has_model=model is not None,
        arguments=arguments,
    )
