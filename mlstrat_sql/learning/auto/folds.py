"""Which rows each fit holds out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlstrat_sql.arrays import Floats
from mlstrat_sql.learning.predictor import Predictor

FOLDS = 5
ENOUGH_HELD_OUT = 10_000  # Rows. More would cost time, and hardly change a choice.


class Member(NamedTuple):
    predictor: Predictor
    held_out: Floats  # For each tested row, the prediction of fits that did not see it.


@dataclass(frozen=True)
class Folds:
    """Consecutive runs of rows, from the first. A large table has fewer, which leave rows over."""

    rows: int
    slices: tuple[slice, ...]

    @classmethod
    def of(cls, rows: int) -> "Folds":
        tested = min(rows, ENOUGH_HELD_OUT)
        count = -(-tested * FOLDS // rows)
        edges = [tested * fold // count for fold in range(count + 1)]
        return cls(rows, tuple(map(slice, edges, edges[1:])))

    def __len__(self) -> int:
        return len(self.slices)

    @property
    def tested(self) -> slice:
        return slice(self.slices[-1].stop)

    def training(self) -> NDArray[np.bool_]:
        """For each fold, the rows that its fit may see."""
        seen = np.ones((len(self), self.rows), np.bool_)
        for mask, fold in zip(seen, self.slices, strict=True):
            mask[fold] = False
        return seen

    def held_out(self, fitted: Floats) -> Floats:
        """Picks from `fitted`, which has each fit's prediction for every row."""
        return np.concatenate([fit[fold] for fit, fold in zip(fitted, self.slices, strict=True)])
