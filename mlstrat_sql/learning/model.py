"""A fitted model: it scores tables, and saves itself as data."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mlstrat_sql.arrays import Floats
from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.covariates import Covariate, encode
from mlstrat_sql.learning.expression import as_dbt_macro, as_sql
from mlstrat_sql.learning.storage import MAGIC, Contents, deserialize, read_saved, serialize
from mlstrat_sql.tables import TableLike, open_table
from mlstrat_sql.writing import write_whole

CELLS_AT_ONCE = 2**22  # Rows times features, which bounds the memory that scoring takes.
MIN_ROWS_AT_ONCE = 256


class Model:
    """Predicts the outcome from covariates. Get one from `fit`, `load` or `from_sklearn`.

    A row's score depends on that row alone, to the last bit.
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    @property
    def learner(self) -> str:
        """The name of the learner that was fitted."""
        return self._contents.learner

    @property
    def covariates(self) -> list[str]:
        """The columns that a table needs in order to be scored."""
        return [covariate.name for covariate in self._contents.covariates]

    @property
    def r2(self) -> float | None:
        """The share of variance explained out of sample. None for a model fitted elsewhere."""
        return self._contents.r2

    @property
    def notes(self) -> list[str]:
        """What `fit` found amiss. Printing the model shows them too."""
        return list(self._contents.notes)

    @property
    def format_version(self) -> int:
        """The version of the format that `save` writes: the earliest that holds this model."""
        return self._contents.format_version

    @property
    def importances(self) -> pl.DataFrame:
        """Each covariate's share of what the model explains, largest first."""
        shares = pl.DataFrame(
            {"covariate": self.covariates, "importance": self._contents.importances},
            schema={"covariate": pl.String, "importance": pl.Float64},
        )
        return shares.sort("importance", descending=True, maintain_order=True)

    def predict(self, table: TableLike) -> pl.Series:
        """The score of each row, in row order."""
        source = open_table(table)
        names = [source.column(name) for name in self.covariates]
        frame = source.frame(names)
        return pl.Series("score", self.score_columns([frame.get_column(name) for name in names]))

    def expr(self) -> pl.Expr:
        """The score as a polars expression, for eager and lazy frames."""

        def score(rows: pl.Series) -> pl.Series:
            return pl.Series(self.score_columns(rows.struct.unnest().get_columns()))

        # Numbered, because polars would read some names as patterns again when it unnests them.
        fields = (_column(name).alias(str(place)) for place, name in enumerate(self.covariates))
        scores = pl.struct(fields).map_batches(score, pl.Float64, is_elementwise=True)
        return scores.alias("score")

    def to_sql(self, dialect: str = "duckdb", *, alias: str | None = None) -> str:
        """The score as an expression for `duckdb`, `postgres` or `spark`, which needs no Python.

        `alias` names the table that has the covariates, in a query that reads several.
        """
        return as_sql(self._contents.covariates, self._contents.predictor, dialect, alias)

    def to_dbt(self, name: str) -> str:
        """The text of a dbt macro, `name(alias=none)`, that writes `to_sql` for any adapter."""
        return as_dbt_macro(self._contents.covariates, self._contents.predictor, name)

    def score_columns(self, columns: Sequence[pl.Series]) -> Floats:
        """Scores from one column for each covariate, in the order of `covariates`."""
        covariates, predictor = self._contents.covariates, self._contents.predictor
        scores = np.empty(len(columns[0]))
        step = max(CELLS_AT_ONCE // max(predictor.width, 1), MIN_ROWS_AT_ONCE)
        for start in range(0, len(scores), step):
            batch = columns if len(scores) <= step else [c.slice(start, step) for c in columns]
            scores[start : start + step] = predictor.predict(encode(covariates, batch))
        if not np.isfinite(scores).all():
            raise self._unscorable(columns, np.flatnonzero(~np.isfinite(scores)))
        return scores

    @property
    def has_trees(self) -> bool:
        return len(self._contents.predictor.trees.sizes) > 0

    def leaves(self, columns: Sequence[pl.Series]) -> Iterator[NDArray[np.int64]]:
        """Tree by tree, a number for the leaf that each row reaches. No two leaves share one."""
        return self._contents.predictor.leaves(encode(self._contents.covariates, columns))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, whole or not at all."""
        write_whole(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        """Read a saved model. Nothing in the file is run."""
        return cls.from_bytes(read_saved(path, MAGIC), source=str(path))

    def to_bytes(self) -> bytes:
        """What `save` writes. Equal models give equal bytes."""
        return serialize(self._contents)

    @classmethod
    def from_bytes(cls, data: bytes, *, source: str = "The model") -> "Model":
        """The inverse of `to_bytes`. Errors call the bytes by the name `source`."""
        return cls(deserialize(data, source))

    @classmethod
    def from_sklearn(cls, estimator: Any, covariates: str | Sequence[str]) -> "Model":
        """Store a fitted regressor. `covariates` names its numeric inputs, in their order."""
        from mlstrat_sql.learning.estimators import export

        names = [covariates] if isinstance(covariates, str) else list(covariates)
        predictor, gains = export(estimator)
        if not len(names) == len(set(names)) == predictor.width:
            raise InputError(
                f"The estimator has {predictor.width} inputs, and covariates has "
                f"{len(set(names))} different names in {len(names)}. Name each input once."
            )
        for name, fitted in zip(names, getattr(estimator, "feature_names_in_", names), strict=True):
            if not isinstance(name, str):
                raise InputError(f"Covariates are column names, and {name!r} is not one.")
            if name != fitted:
                raise InputError(
                    f"covariates has {name} where the estimator was fitted on {fitted}. "
                    "Pass its feature_names_in_, in that order."
                )
        numbers = tuple(Covariate(name, "number") for name in names)
        return cls(Contents.of(type(estimator).__name__, numbers, predictor, gains, r2=None))

    def __repr__(self) -> str:
        r2 = "" if self.r2 is None else f", r2={self.r2:.3f}"
        count = len(self.covariates)
        summary = f"Model({self.learner}, {count} covariate{'s' * (count != 1)}{r2})"
        return " ".join([summary, *(f"Warning: {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        from mlstrat_sql.reporting.displays import model_html

        return model_html(self)

    def _unscorable(self, columns: Sequence[pl.Series], rows: Any) -> InputError:
        covariates, predictor = self._contents.covariates, self._contents.predictor
        values = encode(covariates, [column.slice(rows[0], 1) for column in columns])[:, 0]
        with np.errstate(all="ignore"):
            terms = np.where(np.isfinite(values), predictor.slopes * values, predictor.fallbacks)
            factors = predictor.terms.factors
            np.add.at(terms, factors.source, factors.values(values[:, None])[:, 0] ** 2)
        worst = int(np.abs(terms).argmax())  # NaN counts as the largest.
        names = [covariate.name for covariate in covariates for _ in range(covariate.width)]
        value = "NULL" if np.isnan(values[worst]) else values[worst]
        return InputError(
            f"The model has no finite score for {len(rows):,} of {len(columns[0]):,} rows (for "
            f"example where {names[worst]} is {value}). Fill in such values, or learn the model "
            "with fit, which allows for NULLs."
        )


def _column(name: str) -> pl.Expr:
    """The column of exactly this name, even one that polars would take for a pattern."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.col(f"^{pl.escape_regex(name)}$")
    return pl.col(name)
