"""A chart, its style, and the SVG that a page can hold inline."""

import io
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.threads import OWN_WARNING_FILTERS
from mlstrat_sql.writing import write_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK, MUTED, FAINT, PALE = "#1c2430", "#5b6675", "#9aa4b2", "#e4e8ee"
BLUE, RED = "#1f5fbf", "#c23b22"
# Okabe and Ito's hues, which the colour-blind can tell apart.
COLOURS = (BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", INK)
WIDTH = 5.0  # Inches. At this width the text stays legible on a phone.
LONGEST_LABEL = 24
MOST_PANELS = 20

STYLE: dict[Any, Any] = {
    "font.size": 10.5,
    "text.parse_math": False,  # A name may hold dollar signs.
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": FAINT,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": PALE,
    "legend.frameon": False,
    "legend.fontsize": 10,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "svg.fonttype": "none",
    "svg.hashsalt": "mlstrat",
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
}
_SVG, _XLINK = "http://www.w3.org/2000/svg", "http://www.w3.org/1999/xlink"
_ONE_STYLE_AT_A_TIME = threading.RLock()  # Matplotlib's settings belong to the process.


class Chart:
    """Shows itself in a notebook. `figure` is Matplotlib's, and may be changed."""

    def __init__(self, figure: "Figure", description: str) -> None:
        self.figure, self.description = figure, printable(description)

    @property
    def svg(self) -> str:
        """One element, which needs no font, script or other file."""
        root = ElementTree.fromstring(self._rendered("svg"))
        for parent in list(root.iter()):
            parent.tag = parent.tag.removeprefix(f"{{{_SVG}}}")
            # Inline, a style sheet would apply to the whole page, and groups' ids would repeat.
            parent[:] = [
                child for child in parent if not child.tag.endswith(("}style", "}metadata"))
            ]
            if parent.tag == "g":
                parent.attrib.pop("id", None)
            if link := parent.attrib.pop(f"{{{_XLINK}}}href", None):
                parent.set("href", link)
        root.attrib |= {"xmlns": _SVG, "role": "img", "aria-label": self.description}
        root.set("stroke-linejoin", "round")
        return ElementTree.tostring(root, encoding="unicode")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .svg, .png or .pdf file, whole or not at all."""
        kind = Path(path).suffix.lower().removeprefix(".")
        if kind not in ("svg", "png", "pdf"):
            raise InputError(f"Cannot save a chart as {path}. End its name in .svg, .png or .pdf.")
        write_whole(path, self.svg.encode() if kind == "svg" else self._rendered(kind))

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f"Chart({self.description!r})"

    def _rendered(self, kind: str) -> bytes:
        with _styled(), io.BytesIO() as file:
            self.figure.savefig(file, format=kind, dpi=200)
            return file.getvalue()


@contextmanager
def canvas(heights: Sequence[float]) -> Iterator[tuple["Figure", list["Axes"]]]:
    """Panels of these heights in inches, one below the other, to draw on in the house style."""
    from matplotlib.figure import Figure

    with _styled():
        figure = Figure((WIDTH, sum(heights)), layout="constrained")
        grid = figure.subplots(len(heights), squeeze=False, height_ratios=heights)
        yield figure, list(grid[:, 0])


@contextmanager
def _styled() -> Iterator[None]:
    from matplotlib import style

    with _ONE_STYLE_AT_A_TIME, style.context(["default", STYLE]), OWN_WARNING_FILTERS:
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has its own fonts.
        yield


def printable(text: object) -> str:
    """Without the control characters that XML cannot hold."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


def label(text: object, longest: int = LONGEST_LABEL) -> str:
    """Shortened in the middle, since long names often differ only at their ends."""
    whole, half = printable(text), longest // 2
    return whole if len(whole) <= longest else f"{whole[:half]}…{whole[1 - half :]}"


def name_rows(axes: "Axes", names: Sequence[str]) -> None:
    """One row for each name, from the top."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, labelcolor=INK)
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="x")


def result_of(operation: str, result: object, *columns: str) -> pl.DataFrame:
    """Refuses anything but rows of that operation's result."""
    if not isinstance(result, pl.DataFrame) or not set(columns) <= set(result.columns):
        raise InputError(f"This chart takes the result of {operation}, as a polars frame.")
    if result.is_empty():
        raise InputError(f"There are no rows of {operation} to draw.")
    return result
