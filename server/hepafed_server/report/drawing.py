"""What the figures are drawn with, so that all read alike in colour, in grey and on a phone.

A page calls a wide figure's `draw` a second time, on a figure of a phone's width.

    def draw(figure):
        for axes, cohort in zip(panels(figure, ["Internal", "External"]), cohorts):
            band(axes, cohort.x, cohort.low, cohort.high, 0)
            axes.plot(cohort.x, cohort.y, label="The model", **series(0))
            axes.axline((0, 0), slope=1, **GUIDE)
        legend(figure)
"""

import math
import re
import textwrap
from collections.abc import Sequence
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Canvas: TypeAlias = "Figure"
"""Matplotlib's figure, for annotations that must not import it."""
PHONE_WIDTH = 4.0
"""In inches. On a screen of 390 pixels, text of 8 points is then 10 pixels high."""
GUIDE: dict[str, Any] = {"color": "#777777", "linestyle": ":", "linewidth": 0.9, "gid": "guide"}
"""For a line that shows no data, such as the diagonal of chance."""

_DASHES = ((), (4, 1.6), (5, 1.3, 1, 1.3), (1.2, 1.2), (8, 2), (4, 1, 1, 1, 1, 1), (2, 3), (9, 4))
_MARKERS = "os^DvPX*"
_LETTERS_AN_INCH = 13
_UNLABELLED = re.compile(r"(_child\d+|_container\d+|_nolegend_)?")


def series(index: int) -> dict[str, Any]:
    """A line's colour and dashes. The first, for the study's own model or arm, is solid."""
    index %= len(_DASHES)
    return {"color": f"C{index}", "linestyle": (0, _DASHES[index])}


def points(index: int) -> dict[str, Any]:
    """The same series as points with no line. Shapes differ, and every second one is hollow."""
    index %= len(_MARKERS)
    style = {
        "color": f"C{index}",
        "marker": _MARKERS[index],
        "linestyle": "none",
        "markersize": 4.5,
    }
    return style | {"markerfacecolor": "white" if index % 2 else f"C{index}"}


def band(
    axes: "Axes", x: ArrayLike, low: ArrayLike, high: ArrayLike, index: int, **more: Any
) -> None:
    """The interval around a series. `more` is for `fill_between`, such as `step="post"`."""
    axes.fill_between(x, low, high, color=series(index)["color"], alpha=0.15, linewidth=0, **more)


def on_phone(figure: Canvas) -> bool:
    return figure.get_figwidth() <= PHONE_WIDTH


def panels(figure: Canvas, titles: Sequence[str], columns: int = 3) -> list["Axes"]:
    """Panels lettered A, B and so on, `columns` abreast. A phone gets one under another.

    Each has axes of its own, so label them all.
    """
    return [stack[0] for stack in stacked_panels(figure, titles, (1,), columns)]


def stacked_panels(
    figure: Canvas, titles: Sequence[str], heights: Sequence[float], columns: int = 3
) -> list[list["Axes"]]:
    """As `panels`, where each is a stack on one x axis: a curve over its numbers at risk."""
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    if on_phone(figure):
        figure.set_figheight(figure.get_figheight() / rows * len(titles))
        rows, columns = len(titles), 1
    grid = figure.add_gridspec(rows * len(heights), columns, height_ratios=[*heights] * rows)
    width = int(0.72 * _LETTERS_AN_INCH * figure.get_figwidth() / columns) - 4
    stacks = []
    for index, title in enumerate(titles):
        top, column = index // columns * len(heights), index % columns
        first = figure.add_subplot(grid[top, column])
        letter = f"({ascii_uppercase[index % 26] * (1 + index // 26)}) " * (len(titles) > 1)
        first.set_title(letter + fitted(title, width, 3), loc="left")
        below = range(top + 1, top + len(heights))
        stacks.append([first, *(figure.add_subplot(grid[r, column], sharex=first) for r in below)])
    return stacks


def legend(figure: Canvas) -> None:
    """Above the panels, with each label once, in as many columns as fit. Call it last."""
    handles, labels = labelled(*figure.axes)
    room = int(_LETTERS_AN_INCH * figure.get_figwidth())
    labels = [fitted(label, room - 8) for label in labels]
    if labels:
        columns = max(1, room // (8 + max(len(label.encode("gb18030")) for label in labels)))
        figure.legend(handles, labels, loc="outside upper center", ncols=columns, handlelength=3)


def labelled(*panels: "Axes") -> tuple[list[Any], list[str]]:
    """A legend's handles and labels, once each: `axes.legend(*labelled(axes))`.

    Matplotlib's own search would drop a name that begins with an underscore.
    """
    artists: list[Any] = [
        artist
        for axes in panels
        for artist in (*axes.lines, *axes.patches, *axes.collections, *axes.containers)
    ]
    named = {str(artist.get_label() or ""): artist for artist in artists}
    found = {label: artist for label, artist in named.items() if not _UNLABELLED.fullmatch(label)}
    return list(found.values()), list(found)


def fitted(name: str, width: int = 30, lines: int = 2) -> str:
    """A name wrapped to `width` Latin letters, and cut short after `lines` lines."""
    width = width if name.isascii() else width * len(name) // len(name.encode("gb18030"))
    return textwrap.fill(name, max(width, 4), max_lines=lines, placeholder="…")
