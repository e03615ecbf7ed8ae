"""Finds the macros of the dbt package."""

import re
from functools import cache
from pathlib import Path

import jinja2

_PYTHON_PACKAGE = Path(__file__).parents[1]
# A wheel carries the macros inside the Python package; a checkout keeps them where dbt looks.
_FOLDER = next(
    folder
    for folder in (_PYTHON_PACKAGE / "macros", _PYTHON_PACKAGE.parent / "macros")
    if folder.is_dir()
)
_DEFINITION = re.compile(r"\{%-? macro (\w+)\(.*?\{%-? endmacro -?%\}", re.DOTALL)

# The macros that users call. Their tables come first, and are the arguments without a default.
OPERATIONS = ("unit_table", "assign", "analyze", "randomization_test", "check")

ENVIRONMENT = jinja2.Environment(
    extensions=["jinja2.ext.do"],
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@cache
def macro_sources() -> dict[str, str]:
    """The text of each macro's definition, by name."""
    return {
        definition[1]: definition[0]
        for path in sorted(_FOLDER.rglob("*.sql"))
        for definition in _DEFINITION.finditer(path.read_text(encoding="utf-8"))
    }


def dispatch(name: str, dialect: str) -> str:
    """The macro that dbt's adapter.dispatch would choose."""
    own = f"{dialect}__{name}"
    return own if own in macro_sources() else f"default__{name}"
