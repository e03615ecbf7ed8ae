"""Machine-learning stratified experiments, from design to analysis."""

from mlstrat_sql import plots
from mlstrat_sql import polars_namespace as _polars_namespace  # noqa: F401  (adds df.mlstrat)
from mlstrat_sql.designs.arm_models import ArmModels
from mlstrat_sql.errors import InputError
from mlstrat_sql.experiments.experiment import Experiment
from mlstrat_sql.learning.model import Model
from mlstrat_sql.learning.notes import ModelWarning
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
from mlstrat_sql.sql.render import to_sql
from mlstrat_sql.tables.file_io import read_table, write_table
from mlstrat_sql.warehouse import Warehouse, connect

__all__ = [
    "ArmModels",
    "Experiment",
    "InputError",
    "Model",
    "ModelWarning",
    "Report",
    "Warehouse",
    "analyze",
    "assign",
    "check",
    "compare_designs",
    "connect",
    "fit",
    "fit_arms",
    "plots",
    "power",
    "randomization_test",
    "read_table",
    "report",
    "to_sql",
    "unit_table",
    "write_table",
]
