"""The operations as methods of a polars frame: df.mlstrat.assign(...) and its siblings."""

from typing import Any

import polars as pl

from mlstrat_sql.designs.arm_models import ArmModels
from mlstrat_sql.learning.model import Model
from mlstrat_sql.operations.analyze import analyze
from mlstrat_sql.operations.assign import assign
from mlstrat_sql.operations.check import check
from mlstrat_sql.operations.compare_designs import compare_designs
from mlstrat_sql.operations.fit import fit
from mlstrat_sql.operations.fit_arms import fit_arms
from mlstrat_sql.operations.power import power
from mlstrat_sql.operations.randomization_test import randomization_test
from mlstrat_sql.operations.unit_table import unit_table
from mlstrat_sql.reporting import Report, report
from mlstrat_sql.tables import TableLike


@pl.api.register_dataframe_namespace("mlstrat")
@pl.api.register_lazyframe_namespace("mlstrat")
class Namespace:
    """Each method takes the keywords of the function of the same name."""

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame

    def unit_table(self, events: TableLike, **arguments: Any) -> Any:
        return unit_table(self._frame, events, **arguments)

    def fit(self, **arguments: Any) -> Model:
        return fit(self._frame, **arguments)

    def fit_arms(self, **arguments: Any) -> ArmModels:
        return fit_arms(self._frame, **arguments)

    def assign(self, **arguments: Any) -> Any:
        return assign(self._frame, **arguments)

    def analyze(self, **arguments: Any) -> pl.DataFrame:
        return analyze(self._frame, **arguments)

    def check(self, **arguments: Any) -> pl.DataFrame:
        return check(self._frame, **arguments)

    def report(self, **arguments: Any) -> Report:
        return report(self._frame, **arguments)

    def compare_designs(self, **arguments: Any) -> pl.DataFrame:
        return compare_designs(self._frame, **arguments)

    def power(self, **arguments: Any) -> pl.DataFrame:
        return power(self._frame, **arguments)

    def randomization_test(self, **arguments: Any) -> pl.DataFrame:
        return randomization_test(self._frame, **arguments)
