"""Terms that a slope cannot express: bounded stretches of a feature, and products of two."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from mlstrat_sql.arrays import Floats
from mlstrat_sql.errors import InputError

Indices = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Factors:
    """Each is a feature held between two bounds, less a centre."""

    source: Indices
    lower: Floats
    upper: Floats
    centre: Floats
    filler: Floats  # The factor's value where the feature is missing or infinite.

    def values(self, features: Floats) -> Floats:
        """One row for each factor."""
        values = features[self.source]
        unknown = ~np.isfinite(values)
        np.clip(values, self.lower[:, None], self.upper[:, None], out=values)
        values -= self.centre[:, None]
        np.copyto(values, self.filler[:, None], where=unknown)
        return values

    def take(self, chosen: NDArray[np.integer]) -> "Factors":
        return Factors(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @classmethod
    def join(cls, parts: Sequence["Factors"]) -> "Factors":
        source = np.concatenate([np.empty(0, np.int32), *(part.source for part in parts)])
        numbers = (
            np.concatenate([np.empty(0), *(getattr(part, field.name) for part in parts)])
            for field in fields(cls)[1:]
        )
        return cls(source, *numbers)


@dataclass(frozen=True, eq=False)
class Terms:
    """Each is a coefficient times one factor, or times two."""

    factors: Factors
    first: Indices
    second: Indices  # -1 in a term of one factor.
    coefficient: Floats

    @classmethod
    def of(
        cls,
        factors: Factors,
        first: NDArray[np.integer],
        second: NDArray[np.integer],
        coefficient: Floats,
    ) -> "Terms":
        """Leaves out the terms that are zero, and the factors that only they used."""
        kept = coefficient != 0
        first, second = first[kept], second[kept]
        used = np.union1d(first, second[second >= 0])
        return cls(
            factors.take(used),
            np.searchsorted(used, first).astype(np.int32),
            np.where(second < 0, -1, np.searchsorted(used, second)).astype(np.int32),
            coefficient[kept],
        )

    @classmethod
    def join(cls, parts: Sequence["Terms"] = ()) -> "Terms":
        first, second, start = [np.empty(0, np.int32)], [np.empty(0, np.int32)], 0
        for part in parts:
            first.append(part.first + start)
            second.append(np.where(part.second < 0, part.second, part.second + start))
            start += len(part.factors.source)
        return cls(
            Factors.join([part.factors for part in parts]),
            np.concatenate(first),
            np.concatenate(second),
            np.concatenate([np.empty(0), *(part.coefficient for part in parts)]),
        )

    def __len__(self) -> int:
        return len(self.coefficient)

    def rescaled(self, scale: float) -> "Terms":
        return replace(self, coefficient=self.coefficient * scale)

    def validate(self, width: int) -> None:
        factors = self.factors
        count = len(factors.source)
        if {len(getattr(factors, field.name)) for field in fields(factors)} != {count} or not (
            len(self) == len(self.first) == len(self.second)
        ):
            raise InputError("The terms' arrays differ in length.")
        if (
            ((factors.source < 0) | (factors.source >= width)).any()
            or ((self.first < 0) | (self.first >= count)).any()
            or ((self.second < -1) | (self.second >= count)).any()
        ):
            raise InputError("A term has a feature that the model does not have.")
        numbers = np.concatenate([factors.centre, factors.filler, self.coefficient])
        ordered = (factors.lower <= factors.upper) & (factors.lower < np.inf)
        if not (np.isfinite(numbers).all() and (ordered & (factors.upper > -np.inf)).all()):
            raise InputError("A term holds a value that is not finite, or bounds out of order.")
