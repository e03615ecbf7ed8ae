"""The finished report, and the templates that write it."""

import os
from dataclasses import dataclass
from functools import cache
from html import escape

import jinja2
import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.reporting import numbers
from mlstrat_sql.writing import writable_path, write_whole


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """The page, its opening in plain text, and the rows of `analyze` and `check` behind it."""

    html: str
    summary: str
    effects: pl.DataFrame | None
    checks: pl.DataFrame

    @property
    def failed(self) -> bool:
        """Whether a check failed."""
        return "fail" in self.checks["status"]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, whole or not at all."""
        require_html(path)
        write_whole(path, self.html.encode(errors="replace"))

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        # In a frame of its own, so that its styles and the notebook's stay apart.
        style = "width: 100%; height: 760px; border: 0"
        return (
            f'<iframe sandbox title="Report" style="{style}" srcdoc="{escape(self.html)}"></iframe>'
        )


def require_html(path: str | os.PathLike[str]) -> None:
    if writable_path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is HTML, so it will not replace {path}. End the name in .html.")


def fill(template: str, /, **values: object) -> str:
    """Every value is escaped."""
    return _templates().get_template(template).render(**values)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mlstrat_sql.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": numbers.number, "p_value": numbers.p_value}
    templates.filters |= {"counted": numbers.counted, "commas": "{:,}".format}
    return templates
