"""Figures as SVG and PDF, in which text stays text. Matplotlib is imported only to draw."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from markupsafe import Markup

from hepafed_server.report.drawing import Canvas
from hepafed_server.report.look import COLOURS, xml_text

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "",  # The same figure then has the same bytes.
    "pdf.fonttype": 3,  # Embedding TrueType takes twice as long as all of the drawing.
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
_CJK_FONTS = {"Noto Sans CJK JP", "WenQuanYi Zen Hei", "Microsoft YaHei", "Arial Unicode MS"}
"""A PDF holds its fonts, so it takes what DejaVu lacks from those of these that are installed."""
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_GROUP_ID = re.compile(r'<g id="[^"]*"')
_TAG = re.compile(r"<[^>]*>")
_ID = re.compile(r' id="|href="#|url\(#')


@contextmanager
def drawn(
    draw: Callable[[Canvas], None], size: tuple[float, float], stamp: str = ""
) -> Iterator[Canvas]:
    """The figure in the pages' style, which holds only within the block."""
    import matplotlib.style
    from matplotlib.figure import Figure
    from matplotlib.font_manager import fontManager

    fonts = ["sans-serif", *sorted(_CJK_FONTS.intersection(fontManager.get_font_names()))]
    style: list[Any] = ["default", _STYLE | {"font.family": fonts}]
    with matplotlib.style.context(style), warnings.catch_warnings():
        # The reader's browser draws the text, in fonts of its own.
        warnings.filterwarnings("ignore", r"(?s)Glyph \d+ .* missing from font")
        figure = Figure(size, layout="constrained")
        draw(figure)
        if stamp:
            strip = 0.14 / figure.get_figheight()
            figure.text(0.995, 0, stamp, ha="right", va="bottom", size=7.5, color="#666666")
            figure.set_layout_engine("constrained", rect=(0, strip, 1, 1 - strip))
        yield figure


def svg(figure: Canvas) -> str:
    """It also fixes the figure's layout, which is most of the work of any format."""
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    text = io.StringIO()
    # `savefig` would draw it twice.
    FigureCanvasSVG(figure).print_svg(text, metadata=_NO_METADATA)  # type: ignore[no-untyped-call]
    figure.set_layout_engine("none")
    document = text.getvalue()
    return xml_text(_GROUP_ID.sub("<g", document[document.index("<svg") :]))


def pdf(figure: Canvas) -> bytes:
    from matplotlib.backends.backend_pdf import FigureCanvasPdf

    file, metadata = io.BytesIO(), {"CreationDate": None}
    FigureCanvasPdf(figure).print_pdf(file, metadata=metadata)  # type: ignore[no-untyped-call]
    return file.getvalue()


def inline(drawing: str, name: str) -> Markup:
    """An SVG for a page, where `name` keeps its ids apart from the other figures'."""
    return Markup(_TAG.sub(lambda tag: _ID.sub(rf"\g<0>{name}-", tag[0]), drawing))
