"""Draws many cohorts from the history, and assigns each of them.

A cohort's blocks depend only on its ranks, so `assign` lays them out once. Each run fills the
places with other units and shuffles every block afresh.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from mlstrat_sql.operations.assign import assign
from mlstrat_sql.planning.history import History, Integers

SHUFFLED_CELLS = 1_000_000


class Cohorts:
    def __init__(
        self, history: History, design: Mapping[str, Any], random: np.random.Generator
    ) -> None:
        self._design = design
        self._is_blocked = bool(design["score"] or design["groups"] or design["block_size"])
        group = history.group if design["groups"] else np.zeros_like(history.group)
        score = history.score / history.people * (design["score"] is not None)
        self._ranked = np.lexsort((score, group))
        self._sizes = np.bincount(group)
        self._starts = self._sizes.cumsum() - self._sizes
        noise = random.random((max(SHUFFLED_CELLS // len(group), 1), len(group)))
        # A run of places in one of these rows is a sample of a group, without replacement.
        self._shuffled = (group[self._ranked] + noise).argsort(axis=1)

    def layout(self, units: int, offset: float) -> pl.DataFrame:
        """A cohort's places, with their `group`, `copy`, `block` and `arm`, from 0.

        Groups get their share of the places, rounded by an `offset` from 0 to 1. A cohort that is
        larger than the history takes several copies, which are blocked apart: a unit in one block
        with itself would hide the noise.
        """
        design, size = self._design, self._design["smallest"]
        ends = np.floor(self._sizes.cumsum() * units / self._sizes.sum() + offset).astype(np.int64)
        counts = np.diff(ends, prepend=0)
        group = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(units) - (ends - counts)[group]
        step = np.minimum(self._sizes, size)
        copies = (
            -(-counts // (self._sizes // step * step)) if self._is_blocked else counts.clip(0, 1)
        )
        places = pl.DataFrame({"group": group, "copy": place // step[group] % copies[group]})
        places = places.sort("group", "copy").with_row_index("place")
        n_blocks = design["n_blocks"]
        if n_blocks is not None:
            largest = places.group_by("group", "copy").len()["len"].to_numpy().max()
            n_blocks = int(np.clip(largest // design["cycle"], 1, n_blocks))
        plan = assign(
            places,
            unit="place",
            seed=str(offset),
            score="place" if design["score"] else None,
            arms=list(range(len(design["arms"]))),
            weights=design["weights"],
            block_size=design["block_size"],
            n_blocks=n_blocks,
            within=["group", "copy"],
        )
        layout: pl.DataFrame = plan.select(
            "group", "copy", block=pl.col("block") - 1, arm=pl.col("arm").cast(pl.Int64)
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
