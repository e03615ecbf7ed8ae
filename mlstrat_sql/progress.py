"""A progress bar on stderr, which only a long run shows."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

# Seconds before the first drawing, and between two. A log keeps every one, so it gets few.
WATCHED = (2.0, 0.2)
LOGGED = (30.0, 30.0)


def progress(steps: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield `steps`, showing how many are done. Give `total` where they have no length."""
    watched = type(sys.stderr).__module__.startswith("ipykernel") or sys.stderr.isatty()
    delay, interval = WATCHED if watched else LOGGED
    yield from tqdm(
        steps,
        desc=label,
        total=total,
        file=sys.stderr,
        delay=delay,
        mininterval=interval,
        miniters=1,
        leave=False,
        bar_format="{l_bar}{bar:24}| {n_fmt}/{total_fmt}, {remaining} left"
        + ("" if watched else "\n"),
    )
