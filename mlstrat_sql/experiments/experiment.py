"""A stored experiment: its assignments, its later waves and its analysis."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import polars as pl

from mlstrat_sql.designs.arm_models import Scorer, scorer_from_bytes
from mlstrat_sql.errors import InputError
from mlstrat_sql.experiments.outcomes import Joined, joined_outcomes
from mlstrat_sql.experiments.stores import Record, Store
from mlstrat_sql.experiments.tables import find_table, within_reach
from mlstrat_sql.experiments.waves import store_next_wave
from mlstrat_sql.operations.analyze import analyze
from mlstrat_sql.operations.check import check
from mlstrat_sql.operations.columns import Covariates, Names
from mlstrat_sql.operations.randomization_test import randomization_test
from mlstrat_sql.tables import TableLike

if TYPE_CHECKING:
    from mlstrat_sql.reporting import Report


class Experiment:
    """Made by a warehouse's `design` or `experiment`. A table argument may be a table's name."""

    def __init__(self, store: Store, record: Record) -> None:
        self._store, self._record = store, record
        self.name, self.design = record.name, record.design
        self._model: Scorer | None = None

    @property
    def assignments(self) -> Any:
        """An Ibis table: the cohort's columns as they were at enrolment, and the arms."""
        self._require_stored()
        return self._store.ibis_table(self._record.table)

    @property
    def model(self) -> Scorer | None:
        """The experiment's own copy of the model that scores its units, if one does."""
        # Before Python 3.12, cached_property would wait for the connection under a lock of its own.
        if self._model is None and self.design.has_model:
            self._require_stored()
            source = f"The model of the experiment {self.name}"
            self._model = scorer_from_bytes(self._store.model_bytes(self._record), source=source)
        return self._model

    def enroll(self, cohort: TableLike) -> int:
        """Assign the units that are not yet enrolled, as one wave, and count them."""
        store, model = self._store, self.model
        source = within_reach(store, find_table(store, cohort))
        with store.writing():
            self._require_stored()
            return store_next_wave(store, self._record, model, source)

    def analyze(
        self,
        outcomes: TableLike,
        *,
        metrics: Names = (),
        covariates: Covariates = (),
        **options: Any,
    ) -> pl.DataFrame:
        """`mls.analyze` under the stored design, with failed checks in its `notes`.

        `metrics`, `ratios`, `exposed` and `received` name columns of `outcomes`. `covariates` and
        `by` name columns of the cohort, as they were at enrolment.
        """
        return self._run(analyze, outcomes, metrics=metrics, covariates=covariates, **options)

    def randomization_test(
        self,
        outcomes: TableLike,
        *,
        metrics: Names = (),
        covariates: Covariates = (),
        **options: Any,
    ) -> pl.DataFrame:
        """`mls.randomization_test` under the stored design. The arguments are as for `analyze`."""
        study = {"metrics": metrics, "covariates": covariates}
        return self._run(randomization_test, outcomes, **study, **options)

    def check(
        self,
        outcomes: TableLike | None = None,
        *,
        metrics: Names = (),
        covariates: Covariates = (),
        control: str | int | bool | None = None,
        missing: str = "error",
        alpha: float = 0.001,
    ) -> pl.DataFrame:
        """`mls.check` under the stored design. Without `outcomes`, it checks the assignments."""
        study = {"metrics": metrics, "covariates": covariates, "missing": missing}
        with self._joined(outcomes, study | {"control": control}, refuses=False) as joined:
            findings = check(joined.rows, **joined.arguments, alpha=alpha)
            if outcomes is None:
                return findings
            return pl.concat([findings, joined.finding()], how="diagonal")

    def report(
        self,
        outcomes: TableLike | None = None,
        *,
        path: str | os.PathLike[str] | None = None,
        metrics: Names = (),
        covariates: Covariates = (),
        **options: Any,
    ) -> "Report":
        """One HTML page: the answer, or without `outcomes` the design. Options are `analyze`'s."""
        from mlstrat_sql.reporting.stored import experiment_report

        return experiment_report(self, outcomes, path, metrics, covariates, options)

    def joined(self, outcomes: TableLike | None, **options: Any) -> AbstractContextManager[Joined]:
        """The rows that `analyze` reads with these options, and its arguments for them."""
        return self._joined(outcomes, options, refuses=outcomes is not None)

    def __repr__(self) -> str:
        return f"Experiment({self.name!r}, unit={self.design.unit!r}, arms={self.design.arms})"

    def _repr_html_(self) -> str:
        from mlstrat_sql.reporting.displays import experiment_html

        return experiment_html(self)

    def _joined(
        self, outcomes: TableLike | None, options: dict[str, Any], *, refuses: bool
    ) -> AbstractContextManager[Joined]:
        if settled := [name for name in options if name in self.design.analysis]:
            raise InputError(f"The stored design supplies {' and '.join(settled)}. Leave that out.")
        if options.get("control") is None:
            options = options | {"control": self.design.control}
        self._require_stored()
        source = None if outcomes is None else find_table(self._store, outcomes)
        return joined_outcomes(self._store, self._record, source, options, refuses=refuses)

    def _run(
        self, operation: Callable[..., pl.DataFrame], outcomes: TableLike, /, **options: Any
    ) -> pl.DataFrame:
        with self.joined(outcomes, **options) as joined:
            result = operation(joined.rows, **joined.arguments)
            notes = (pl.col("notes") + f" {joined.note}").str.strip_chars()
            notes = pl.concat_str(pl.lit(joined.failed_checks()), notes, separator=" ")
        return result.with_columns(notes=notes.str.strip_chars())

    def _require_stored(self) -> None:
        if self._store.find(self.name) != self._record:
            raise InputError(
                f"The experiment {self.name} has been dropped since it was opened. If it was "
                "created again, open it again."
            )
