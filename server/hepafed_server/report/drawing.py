"""Figures as SVG in which text stays text. Matplotlib is imported only to draw."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from markupsafe import Markup

from hepafed_server.report.look import COLOURS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Canvas: TypeAlias = "Figure"
"""Matplotlib's figure, for annotations that must not import it."""

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    # Text is measured in the first, which is the widest, so a reader's substitute also fits.
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.5,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_GROUP_ID = re.compile(r'<g id="[^"]*"')
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_UNLABELLED = re.compile(r"(_child\d+|_container\d+|_nolegend_)?")


def svg(
    draw: Callable[["Figure"], None], size: tuple[float, float], name: str, stamp: str = ""
) -> Markup:
    """An <svg> element for a page or a file. `name` keeps its ids apart from other figures'."""
    import matplotlib.style
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

    text = io.StringIO()
    style: list[Any] = ["default", _STYLE | {"svg.hashsalt": name}]
    with matplotlib.style.context(style), warnings.catch_warnings():
        # The reader's browser draws the text, in fonts of its own.
        warnings.filterwarnings("ignore", r"(?s)Glyph \d+ .* missing from font")
        figure = Figure(size, layout="constrained")
        canvas = FigureCanvasSVG(figure)
        if stamp:
            figure.text(0.995, 0, stamp, ha="right", va="bottom", size=6, color="#777777")
            figure.set_layout_engine("constrained", rect=(0, 0.1 / size[1], 1, 1 - 0.1 / size[1]))
        draw(figure)
        # `savefig` would draw it twice.
        canvas.print_svg(text, metadata=_NO_METADATA)  # type: ignore[no-untyped-call]
    document = text.getvalue()
    return Markup(_NOT_XML.sub(" ", _GROUP_ID.sub("<g", document[document.index("<svg") :])))


def labelled(*panels: "Axes") -> tuple[list[Any], list[str]]:
    """A legend's handles and labels, once each: `figure.legend(*labelled(*panels))`.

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
