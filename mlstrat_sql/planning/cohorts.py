"""Draws many cohorts from the history, and assigns each of them.

A cohort's blocks depend only on its ranks, so `assign` lays them out once. Each run fills the
places with other units and shuffles every block afresh.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from mlstrat_sql.arrays import Integers
from mlstrat_sql.errors import InputError
from mlstrat_sql.operations.assign import assign
from mlstrat_sql.planning.history import History

SHUFFLED_CELLS = 1_000_000
AMPLE_BLOCKS = 200  # More of them in a group hardly rank it better.
TOLERATED_EXCESS = 0.1  # Of the variance, from pooling groups that `assign` would block apart.


class Cohorts:
    def __init__(
        self, history: History, design: Mapping[str, Any], random: np.random.Generator
    ) -> None:
        self._history, self._design = history, design
        self._is_blocked = bool(design["score"] or design["groups"] or design["block_size"])
        group = history.group if design["groups"] else np.zeros_like(history.group)
        score = history.score / history.people * (design["score"] is not None)
        self._ranked = np.lexsort((score, group))
        self._sizes = np.bincount(group)
        self._starts = self._sizes.cumsum() - self._sizes
        noise = random.random((max(SHUFFLED_CELLS // len(group), 1), len(group)))
        # A run of places in one of these rows is a sample of a group, without replacement.
        self._shuffled = (group[self._ranked] + noise).argsort(axis=1)

    @property
    def telling_size(self) -> int:
        """From this size on, a cohort's groups are ranked and blocked much as a larger one's."""
        if not self._design["groups"]:
            return 0
        return int(
            min(self._sizes.sum(), len(self._sizes) * AMPLE_BLOCKS * self._design["smallest"])
        )

    def layout(self, units: int, offset: float, planned: int) -> pl.DataFrame:
        """The places of a cohort that stands for `planned` units, with their `group`, `copy`,
        `block` and `arm`, from 0.

        Groups get their share of the places, rounded by an `offset` from 0 to 1. A cohort that is
        larger than the history takes several copies, which are blocked apart: a unit in one block
        with itself would hide the noise. Where a group fills a block and a copy of it does not,
        the copy is a smaller block of whole cycles, and its other places are left out.
        """
        size, cycle = self._design["smallest"], self._design["cycle"]
        counts = self._counts(units, offset)
        fills, has_cycle = self._counts(planned, offset) >= size, self._sizes >= cycle
        self._require_comparable(counts[fills & ~has_cycle].sum() / units)
        group = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(units) - (counts.cumsum() - counts)[group]
        step = np.minimum(np.where(has_cycle, self._sizes // cycle * cycle, self._sizes), size)
        copies = (
            -(-counts // (self._sizes // step * step)) if self._is_blocked else counts.clip(0, 1)
        )
        places = pl.DataFrame({"group": group, "copy": place // step[group] % copies[group]})
        places = places.sort("group", "copy").with_row_index("place")
        held = pl.len().over("group", "copy")
        is_short = places.select(held < size).to_series() & pl.Series((fills & has_cycle)[group])
        usual, short = places.filter(~is_short), places.filter(is_short)
        short = short.filter(pl.int_range(pl.len()).over("group", "copy") < held // cycle * cycle)
        labels = np.repeat(np.arange(len(self._design["arms"])), self._design["weights"])
        layout = short.with_columns(
            block=pl.struct("group", "copy").rle_id().cast(pl.Int64),
            arm=pl.Series(np.resize(labels, short.height)),
        )
        if usual.height >= size:
            first = layout["block"].n_unique()
            assigned = self._assigned(usual, str(offset)).with_columns(pl.col("block") + first)
            layout = pl.concat([layout, assigned], how="vertical_relaxed")
        return layout.sort("place").drop("place")

    def _counts(self, units: int, offset: float) -> Integers:
        ends = np.floor(self._sizes.cumsum() * units / self._sizes.sum() + offset)
        counts: Integers = np.diff(ends.astype(np.int64), prepend=0)
        return counts

    def _require_comparable(self, pooled_share: float) -> None:
        """Groups whose history cannot hold every arm are pooled, which must not matter much."""
        if not pooled_share or not self._design["groups"]:
            return
        inside = self._history.variance_in_groups
        if pooled_share * (self._history.gaps.var() - inside) > TOLERATED_EXCESS * inside:
            raise InputError(
                f"{pooled_share:.1%} of the experiment would be in groups that have fewer than "
                f"{self._design['cycle']} units or clusters in the pretest table, too few to tell "
                "what blocking on them gains. Use more history, or coarser within or bins."
            )

    def _assigned(self, places: pl.DataFrame, seed: str) -> pl.DataFrame:
        design = self._design
        n_blocks = design["n_blocks"]
        if n_blocks is not None:
            largest = places.group_by("group", "copy").len()["len"].to_numpy().max()
            n_blocks = int(np.clip(largest // design["cycle"], 1, n_blocks))
        plan = assign(
            places,
            unit="place",
            seed=seed,
            score="place" if design["score"] else None,
            arms=list(range(len(design["arms"]))),
            weights=design["weights"],
            block_size=design["block_size"],
            n_blocks=n_blocks,
            within=["group", "copy"],
        )
        layout: pl.DataFrame = plan.select(
            *places.columns, block=pl.col("block") - 1, arm=pl.col("arm").cast(pl.Int64)
        )
        return layout

    def draw(self, layout: pl.DataFrame, runs: int, random: np.random.Generator) -> Integers:
        """For each run, the entries of the history in the places of the layout."""
        group, block = layout["group"].to_numpy(), layout["block"].to_numpy()
        stratum = layout.select(pl.struct("group", "copy").rle_id()).to_series().to_numpy()
        stratum, places = stratum.astype(np.int64), np.arange(layout.height)
        first = random.integers(2**31, size=(runs, stratum[-1] + 1))[:, stratum]
        window = self._starts[group] + (first + places) % self._sizes[group]
        ranks = self._shuffled[random.integers(len(self._shuffled), size=(runs, 1)), window]
        if self._is_blocked:
            apart = stratum * len(self._ranked)
            ranks = np.sort(ranks + apart, axis=1) - apart
        by_block = block.argsort(kind="stable")
        shuffle = (block + random.random(ranks.shape)).argsort(axis=1)[:, by_block.argsort()]
        drawn: Integers = self._ranked[np.take_along_axis(ranks, shuffle, axis=1)]
        return drawn
