"""The one error that the product raises for input it refuses."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

# Starts a refusal that is raised inside SQL or dbt, to tell it from the engine's own errors.
MARK = "mlstrat: "


class InputError(ValueError):
    """Input that the product refuses. The message names the cause and the fix."""


def without_passwords(text: str) -> str:
    """For a message that may repeat a server's address, well formed or not."""
    text = re.sub(r"(\w:/+[^\s:/]*:).*@", r"\1***@", text)
    return re.sub(r"(?i)(password *= *)('[^']*'|[^\s&]+)", r"\1***", text)


def nearest(name: str, known: Sequence[str]) -> str:
    """A sentence that points from a mistyped name to the known ones."""
    folded = {candidate.casefold(): candidate for candidate in known}
    if match := get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[match[0]]}?"
    if not known:
        return "There are none."
    return f"Choose from: {', '.join(known[:12])}{', ...' if len(known) > 12 else '.'}"
