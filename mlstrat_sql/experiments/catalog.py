"""Creating, opening, listing and dropping experiments."""

import re
import uuid
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from mlstrat_sql.designs.arm_models import Scorer, blocking_for
from mlstrat_sql.engines import Engine
from mlstrat_sql.errors import InputError, nearest
from mlstrat_sql.experiments.design import Design
from mlstrat_sql.experiments.experiment import Experiment
from mlstrat_sql.experiments.stores import Record, Store, store_for
from mlstrat_sql.experiments.tables import find_table, table_name, within_reach
from mlstrat_sql.experiments.waves import store_first_wave
from mlstrat_sql.operations.columns import Names, plain
from mlstrat_sql.operations.fit import fit
from mlstrat_sql.operations.fit_arms import fit_arms
from mlstrat_sql.tables import Source, TableLike, with_roles


class Catalog:
    """The experiments in a connection's current database."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @cached_property
    def _store(self) -> Store:
        return store_for(self.engine)

    def design(
        self,
        name: str,
        *,
        cohort: TableLike,
        unit: str,
        pretest: TableLike | None = None,
        outcome: str | None = None,
        covariates: Names | None = None,
        learner: Any = "auto",
        degree: int = 1,
        treatment: str | None = None,
        model: str | None = None,
        seed: str | int | None = None,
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
    ) -> Experiment:
        """Create an experiment and assign its first wave, or open one that has this design.

        Units are ranked on a model that is fitted on `pretest`, on the DuckDB `model` of that name,
        or on `score`. The other arguments are those of `fit` and `assign`. `seed` defaults to the
        name, and `covariates` to the columns that both tables have. A table may be given by name.
        With the pretest's `treatment` column, the models are those of `fit_arms`.
        """
        _check_name(name)
        learning = {"outcome": outcome, "covariates": covariates, "learner": learner}
        learning |= {"degree": degree, "treatment": treatment}
        _check_ranking(pretest, learning, model, score)
        match = plain(match)
        if treatment is not None and blocking == "auto" and not match:
            blocking = "kmeans"
        assignment = {
            "unit": unit,
            "seed": name if seed is None else seed,
            "score": "score" if isinstance(score, Scorer) else score,
            "arms": arms,
            "weights": weights,
            "block_size": block_size,
            "n_blocks": n_blocks,
            "within": within,
            "cluster": cluster,
            "bins": bins,
            "match": match,
            "blocking": blocking_for(blocking, match, score),
        }
        scorer = score if isinstance(score, Scorer) else None
        names = table_name(cohort), table_name(pretest)
        design = Design.of(
            assignment, None if pretest is None else learning, scorer or model, *names
        )
        record = self._store.find(name)
        if record is None:
            source = with_roles(find_table(self._store, cohort), design.assignment)
            design = design.spelled_as_in(source)
            if pretest is not None:
                scorer = _fitted(find_table(self._store, pretest), source, design, learner)
            elif model is not None:
                scorer = self._store.named_model(model)
            record = self._created(name, design, scorer, source)
        if differences := record.design.differences(design):
            raise InputError(
                f"The experiment {name} already exists with another design: "
                f"{'; '.join(differences)}. Choose a new name, or drop the experiment first."
            )
        return Experiment(self._store, record)

    def experiment(self, name: str) -> Experiment:
        """Open a stored experiment."""
        return Experiment(self._store, self._record(name))

    def experiments(self) -> pl.DataFrame:
        """The stored experiments by name, with their sizes and designs."""
        listed = self._store.rows().sort("name")
        sizes = [self._store.size(table) for table in listed["assignments"]]
        counts = pl.DataFrame(sizes, {"units": pl.Int64, "waves": pl.Int64}, orient="row")
        return pl.concat([listed[:, :1], counts, listed[:, 1:]], how="horizontal")

    def drop_experiment(self, name: str) -> None:
        """Delete an experiment's design, model and assignments, for good."""
        with self._store.writing():
            self._store.drop(self._record(name))

    def _record(self, name: str) -> Record:
        _check_name(name)
        if record := self._store.find(name):
            return record
        known = self._store.rows()["name"].sort().to_list()
        raise InputError(f"There is no experiment named {name}. {nearest(name, known)}")

    def _created(self, name: str, design: Design, model: Scorer | None, cohort: Source) -> Record:
        # The name is only a hint. The random part keeps apart names that look alike.
        hint = re.sub("[^a-z0-9]+", "_", name.lower())[:30].strip("_")
        record = Record(name, f"assignments_{hint}_{uuid.uuid4().hex[:12]}", design)
        cohort = within_reach(self._store, cohort)
        with self._store.writing():
            if earlier := self._store.find(name):  # Another writer came first.
                return earlier
            store_first_wave(self._store, record, model, cohort)
        return record


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not name or re.search("[\0\ud800-\udfff]", name):
        raise InputError(f"An experiment's name is text, such as 'checkout', not {name!r}.")


def _check_ranking(pretest: object, learning: dict[str, Any], model: object, score: object) -> None:
    ways = {"pretest": pretest is not None, "model": model is not None, "score": score != "score"}
    if len(given := [way for way, is_given in ways.items() if is_given]) > 1:
        raise InputError(f"{' and '.join(given)} each say what units are ranked on. Give one.")
    if model is not None and not isinstance(model, str):
        raise InputError("model is the name of a stored model. Give a Model as score.")
    if pretest is None:
        for argument, value in learning.items():
            if value is not None and value != {"learner": "auto", "degree": 1}.get(argument):
                raise InputError(
                    f"{argument} is for fitting a model. Give a pretest, or leave it out."
                )


def _fitted(pretest: Source, cohort: Source, design: Design, learner: Any) -> Scorer:
    assert design.outcome is not None
    covariates = design.covariates
    if covariates is None:
        covariates = pretest.shared_with(cohort, design.unit, design.outcome, design.treatment)
    for name in covariates:  # Before the wait for a fit.
        cohort.column(name, " The cohort needs every covariate.")
    arguments: dict[str, Any] = {
        "unit": design.unit,
        "outcome": design.outcome,
        "covariates": covariates,
        "learner": "forest" if (learner, design.blocking) == ("auto", "proximity") else learner,
        "degree": design.degree,
        "seed": design.seed,
    }
    if design.treatment is None:
        return fit(pretest, **arguments)
    self_selected = design.blocking == "propensity"
    return fit_arms(pretest, **arguments, treatment=design.treatment, self_selected=self_selected)
