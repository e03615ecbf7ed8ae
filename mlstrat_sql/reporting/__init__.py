"""An experiment as one page of HTML, and the short displays that notebooks show."""

from mlstrat_sql.reporting.page import Report
from mlstrat_sql.reporting.plain import report

__all__ = ["Report", "report"]
