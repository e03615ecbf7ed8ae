"""The pretest table, as the units or clusters that a rehearsal draws from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.notes import LEAK_R2
from mlstrat_sql.learning.refitting import feature_matrix, out_of_fold
from mlstrat_sql.learning.trees import Floats
from mlstrat_sql.operations.pretest import MAX_CELLS, MAX_ROWS
from mlstrat_sql.tables import Source

Integers = NDArray[np.int64]

FEWEST_UNITS = 20
FEWEST_DF = 10  # Left over by a fit, to tell how much it leaves unexplained.
NOTABLE_DOUBT = 0.05
FOLDS = 5
ROWS_FOR_TWO_FOLDS = 100_000  # Half of these teach a model nearly as much as all.


class Learning(NamedTuple):
    """How the score is learned, as for `fit`."""

    covariates: Sequence[str]
    learner: Any
    degree: int


@dataclass(frozen=True)
class History:
    """One entry for each unit or cluster, which holds its members' totals."""

    outcome: Floats
    base: Floats  # What the outcome is divided by: a ratio's denominator, or else the people.
    people: Floats
    score: Floats
    covariates: Floats  # A row for each.
    binned: Floats  # Likewise.
    group: Integers
    is_binary: bool
    is_plain_mean: bool

    @cached_property
    def mean(self) -> float:
        return float(self.outcome.sum() / self.base.sum())

    @property
    def cluster_size(self) -> float:
        return float(self.people.mean())

    @cached_property
    def gaps(self) -> Floats:
        return self.outcome - self.mean * self.base

    @cached_property
    def variance_in_groups(self) -> float:
        left, df = self._unexplained(self.group, [])
        return float(left @ left / max(df, 1))

    @cached_property
    def unfitting(self) -> Floats:
        """Added to the outcome, this takes away what the covariates explain by chance.

        Every cohort is drawn from these units, so its slopes tend to those that fit them best.
        """
        if not len(self.covariates):
            return np.zeros_like(self.outcome)
        group = np.where(np.bincount(self.group)[self.group] > 1, self.group + 1, 0)
        before, df_before = self._unexplained(group, [self.score])
        left, df = self._unexplained(group, [self.score, *self.covariates])
        if df < FEWEST_DF:
            raise InputError(
                f"The pretest table's {len(left):,} units or clusters are too few to tell what the "
                f"{len(self.covariates)} columns of adjust_for explain. It takes at least "
                f"{len(left) + FEWEST_DF - df:,}. Use more history, or fewer columns."
            )
        fitted, chance = before - left, left @ left * (df_before / df - 1)
        kept = 1 - chance / (fitted @ fitted) if fitted @ fitted > chance else 0
        change: Floats = left * (np.sqrt(df_before / df) - 1) + fitted * (np.sqrt(kept) - 1)
        return change

    @property
    def notes(self) -> str:
        """Why a forecast from this history may not come true."""
        gaps, notes = self.gaps, []
        kurtosis = np.mean((gaps / gaps.std()) ** 4)
        free = len(gaps) - len(self.covariates)
        if (doubt := np.sqrt(max(kurtosis - 1, 0) / max(free, 1)) / 2) > NOTABLE_DOUBT:
            notes.append(
                f"The pretest gives the outcome's spread only to about {doubt:.0%}, and so the "
                f"detectable effect too, and the size to {2 * doubt:.0%}."
            )
        known = [self.people, self.score, *self.covariates, *self.binned]
        fits = (self._unexplained(group, known) for group in (0 * self.group, self.group))
        if any(
            df >= FEWEST_DF and left @ left / df < (1 - LEAK_R2) * gaps.var() for left, df in fits
        ):
            notes.append(
                "The outcome is predicted almost perfectly. If a covariate was measured along "
                "with it, these figures are far too good: leave that covariate out."
            )
        return " ".join(notes)

    def _unexplained(self, group: Integers, columns: Sequence[Floats]) -> tuple[Floats, int]:
        """The residuals about the groups' means and a fit on the columns, and their df."""
        sizes = np.bincount(group)
        table = np.array([self.gaps, *columns])
        table -= [np.bincount(group, row)[group] / sizes[group] for row in table]
        gaps, known = table[0], table[1:].T
        slopes, _, rank, _ = np.linalg.lstsq(known, gaps)
        return gaps - known @ slopes, int(len(gaps) - np.count_nonzero(sizes) - rank)


def read_history(
    source: Source,
    design: Mapping[str, Any],
    outcomes: Sequence[str],
    adjust_for: Sequence[str],
    learning: Learning | None,
    random: np.random.Generator,
) -> tuple[History, int]:
    """With the table's number of rows, of which a very large table gives only a sample.

    `outcomes` is the outcome, or a numerator and a denominator.
    """
    unit, cluster, score = design["unit"], design["cluster"], design["score"]
    numeric = [*adjust_for, *design["binned"]]
    checked = list(filter(None, [unit, cluster, score, *outcomes, *numeric, *design["within"]]))
    roles = {"design": design, "outcomes": outcomes, "covariates": numeric}
    total = source.query("check_history", checked, **roles).item()
    columns = list(dict.fromkeys([*checked, *(learning.covariates if learning else ())]))
    share = min(MAX_ROWS, MAX_CELLS // len(columns)) / total
    sample = {"unit": cluster or unit, "columns": columns, "share": share, "seed": 0}
    rows = source.frame(columns) if share >= 1 else source.query("sample_units", columns, **sample)
    rows = rows[_codes(rows, [unit]).argsort()]

    member_of = _codes(rows, [cluster or unit])
    count = int(member_of.max(initial=-1)) + 1
    if count < FEWEST_UNITS:
        raise InputError(
            f"The pretest table has {count} {'clusters' if cluster else 'rows'}, and it takes at "
            f"least {FEWEST_UNITS} to tell how much the outcome varies. Use more history."
        )
    member_of = random.permutation(count)[member_of]  # This breaks ties, and deals the folds.

    def totals(values: Floats) -> Floats:
        return np.bincount(member_of, values).astype(np.float64)

    outcome, *denominator = (_numbers(rows, name) for name in outcomes)
    base = denominator[0] if denominator else np.ones(rows.height)
    _require_variation(totals(outcome), totals(base), outcomes)
    if learning is not None:
        scores = _unseen_scores(rows, outcome, member_of, learning, int(random.integers(2**32)))
    else:
        scores = np.zeros(rows.height) if score is None else _numbers(rows, score)
    amounts = np.reshape([totals(_standardized(_numbers(rows, x))) for x in numeric], (-1, count))
    history = History(
        outcome=totals(outcome),
        base=totals(base),
        people=totals(np.ones(rows.height)),
        score=totals(_standardized(scores)),
        covariates=amounts[: len(adjust_for)],
        binned=amounts[len(adjust_for) :],
        group=_groups(rows, member_of, design),
        is_binary=not denominator and bool(np.isin(outcome, (0, 1)).all()),
        is_plain_mean=not denominator and not cluster,
    )
    return history, total


def _unseen_scores(
    rows: pl.DataFrame, outcome: Floats, member_of: Integers, learning: Learning, seed: int
) -> Floats:
    """Each row's score, from a model that saw neither it nor its cluster."""
    folds = member_of % (2 if rows.height >= ROWS_FOR_TWO_FOLDS else FOLDS)
    features = feature_matrix([rows[name] for name in learning.covariates])
    scores = out_of_fold(
        learning.learner, features, outcome, folds, seed=seed, degree=learning.degree
    )
    # The other folds' mean is low where this one's is high, which would pass for signal.
    sums, counts = np.bincount(folds, outcome), np.bincount(folds)
    centred: Floats = scores - ((sums.sum() - sums) / (counts.sum() - counts))[folds]
    return centred


def _groups(rows: pl.DataFrame, member_of: Integers, design: Mapping[str, Any]) -> Integers:
    """As in `assign`, equal values share the bin of their middle rank."""
    within = _codes(rows, design["within"]) if design["within"] else np.zeros_like(member_of)
    amounts = {f"x{i}": rows[name].cast(pl.Float64) for i, name in enumerate(design["binned"])}
    units = pl.DataFrame({"unit": member_of, "within": within, **amounts}).group_by("unit").mean()
    binned = units.sort("unit").select(
        "within",
        *(
            ((pl.col(name).rank() - 0.5) * count / pl.col(name).count()).floor()
            for name, count in zip(amounts, design["bin_counts"], strict=True)
        ),
    )
    return _codes(binned, binned.columns)


def _codes(rows: pl.DataFrame, names: Sequence[str]) -> Integers:
    """Numbers the distinct rows from 0, in an order that is the same on every engine."""
    labels = {str(place): rows[name].cast(pl.String) for place, name in enumerate(names)}
    ranks = pl.DataFrame(labels).select(pl.struct(pl.all()).rank("dense")).to_series()
    return ranks.to_numpy().astype(np.int64) - 1


def _numbers(rows: pl.DataFrame, name: str) -> Floats:
    return rows[name].cast(pl.Float64).to_numpy()


def _standardized(values: Floats) -> Floats:
    """As in the analysis, a NULL takes the mean."""
    known = values[~np.isnan(values)]
    if len(known) == 0 or known.min() == known.max():
        return np.zeros(len(values))
    return np.where(np.isnan(values), 0, (values - known.mean()) / known.std())


def _require_variation(outcome: Floats, base: Floats, names: Sequence[str]) -> None:
    if base.min() < 0 or base.max() == 0:
        raise InputError(
            f"The denominator {names[-1]} is negative somewhere, or zero everywhere. "
            "Divide by a count or an amount."
        )
    if np.abs(outcome - outcome.sum() / base.sum() * base).max() <= 1e-13 * np.abs(outcome).max():
        raise InputError(
            f"{' / '.join(names)} does not vary in the pretest table, so it says nothing about "
            "the noise to expect. Choose another outcome, or a longer period."
        )
