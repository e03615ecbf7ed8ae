"""The one error that the product raises for input it refuses, and the wording of messages."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

# Starts a refusal that is raised inside SQL or dbt, to tell it from the engine's own errors.
MARK = "mlstrat: "


# A port, where the quoted address ends before any @, is no password.
_IN_URL = re.compile(r"(\w:/+[^\s:/]*:)(?!\d+(?:/[^\s'@]*)?').*@")
_SECRET = r"(?:password|pwd|secret|token|(?:access|account|secret)[._]?key(?:\.[\w.]+)?)"
_QUOTED = r"""E?'(?:\\.|''|[^'\\])*'|"[^"]*\""""
_IN_QUERY = re.compile(rf"([?&][\w.-]*(?:{_SECRET}|sig|signature|api_?key)=)[^\s&]+", re.IGNORECASE)
# As in libpq's settings, Spark's options, JSON and SQL's PASSWORD '...'.
_AS_SETTING = re.compile(
    rf"""({_SECRET}(?:\s*=\s*|["']\s*:\s*|\s+(?=E?')))(?!\*\*\*)(?:{_QUOTED}|(?:\\.|\S)+)""",
    re.IGNORECASE,
)


class InputError(ValueError):
    """Input that the product refuses. The message names the cause and the fix."""

    def __init__(self, *parts: object) -> None:
        # A server's address may have been given in place of any name.
        super().__init__(*parts)
        hide_passwords(self)


def without_passwords(text: str) -> str:
    """For text that may repeat a server's address, well formed or not."""
    return _AS_SETTING.sub(r"\1***", _IN_QUERY.sub(r"\1***", _IN_URL.sub(r"\1***@", text)))


def hide_passwords(error: BaseException) -> None:
    error.args = tuple(without_passwords(a) if isinstance(a, str) else a for a in error.args)


def nearest(name: str, known: Sequence[str]) -> str:
    """A sentence that points from a mistyped name to the known ones."""
    folded = {candidate.casefold(): candidate for candidate in known}
    if match := get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[match[0]]}?"
    if not known:
        return "There are none."
    return f"Choose from: {', '.join(known[:12])}{', ...' if len(known) > 12 else '.'}"
