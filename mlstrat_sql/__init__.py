"""Machine-learning stratified experiments, from design to analysis."""

from mlstrat_sql.errors import InputError

__all__ = ["InputError"]
