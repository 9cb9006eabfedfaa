"""All that a figure draws, read back from matplotlib. A line in the `GUIDE` style is no data."""

import re

import numpy as np
from matplotlib.collections import (
    FillBetweenPolyCollection,
    LineCollection,
    PathCollection,
    QuadMesh,
)
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from hepafed_server.report.look import COLOURS
from hepafed_server.report.rendering import drawn
from tests.support.truth.shown import Cell, Shown


class Mark(Shown):
    """Its arrays are attributes. `series` is the index of its colour, if it is one of ours."""

    def __init__(self, tally, where, artist, colour, **arrays):
        self.artist, self.label = artist, str(artist.get_label())
        self.series = COLOURS.index(own) if (own := to_hex(colour)) in COLOURS else None
        self._arrays = {name: np.asarray(own, float) for name, own in arrays.items()}
        vars(self).update(self._arrays)
        name = f"{where}, {type(artist).__name__} {self.label} of series {self.series}"
        super().__init__(tally, name, any(np.isfinite(a).any() for a in self._arrays.values()))

    def near(self, within=0.0, relative=0.0, **truths):
        """By array, at every drawn point. Only the place along one axis may go without a truth."""
        assert len(self._arrays.keys() - truths.keys()) < min(2, len(self._arrays)), (
            "too few truths"
        )
        for name, truth in truths.items():
            shown = self._arrays[name].ravel()
            truth = np.broadcast_to(truth, self._arrays[name].shape).ravel()
            beyond = np.abs(shown - truth) - within - relative * np.abs(truth)
            beyond = np.where(np.isnan(shown), -np.inf, np.nan_to_num(beyond, nan=np.inf))
            for at in np.argsort(beyond)[-1:]:
                found = f"{name}[{at}] is {shown[at]:.4g} for a truth of {truth[at]:.4g}"
                self.holds(beyond[at] <= 1e-9, found)

    def __str__(self):
        return f"{max(own.size for own in self._arrays.values())} points"


class Panel:
    """One axes.

    | Attribute | From | Arrays |
    |---|---|---|
    | lines | plot, step, scatter | x, y |
    | bands | fill_between | x, low, high |
    | segments | hlines, vlines, errorbar | at, low, high |
    | bars | bar, axvspan, fill | x, y, width, height of the outline |
    | meshes | pcolormesh, imshow | values |

    `texts` are cells with an `x` and a `y`. `heading` is the title's cell, `title` its words, and
    `ticks` maps each labelled height to its words.
    """

    def __init__(self, tally, where, axes):
        title = " ".join((axes.get_title("left") or axes.get_title()).split("\n"))
        self.axes, self.title = axes, re.sub(r"^\([A-Z]+\) ", "", title)
        self.where = where = f"{where}, panel “{self.title}”"
        self.heading = Cell(tally, where, self.title)
        self.lines, self.bands, self.segments, self.bars, self.meshes = [], [], [], [], []
        self.texts = [_text(tally, where, text) for text in axes.texts]
        labels = axes.yaxis.get_major_formatter().format_ticks(axes.get_yticks())
        self.ticks = {
            float(at): " ".join(label.split())
            for at, label in zip(axes.get_yticks(), labels, strict=True)
        }
        for artist in (*axes.lines, *axes.collections, *axes.patches, *axes.images):
            if artist.get_gid() != "guide":
                for kind, colour, arrays in _read(artist):
                    getattr(self, kind).append(Mark(tally, where, artist, colour, **arrays))


class ShownFigure:
    """`texts` are those of its legends, and those outside its panels."""

    def __init__(self, tally, figure):
        self.name, self.title, self.where = figure.name, figure.title, f"figure {figure.name}"
        with drawn(figure.draw, figure.size) as own:
            plots = [axes for axes in own.axes if axes.get_label() != "<colorbar>"]
            self.panels = [Panel(tally, self.where, axes) for axes in plots]
        legends = [*own.legends, *filter(None, (axes.get_legend() for axes in plots))]
        texts = [*own.texts, *(text for legend in legends for text in legend.get_texts())]
        self.texts = [_text(tally, self.where, text) for text in texts]


def _text(tally, where, text):
    cell = Cell(tally, where, " ".join(text.get_text().split()))
    cell.x, cell.y = getattr(text, "xy", text.get_position())
    return cell


def _read(artist):
    if isinstance(artist, Line2D):
        x, y = artist.get_xydata().T
        yield "lines", artist.get_color(), {"x": x, "y": y}
    elif isinstance(artist, PathCollection):
        x, y = np.ma.filled(artist.get_offsets(), np.nan).T
        yield "lines", [*artist.get_facecolor(), "k"][0], {"x": x, "y": y}
    elif isinstance(artist, FillBetweenPolyCollection):
        for path in artist.get_paths():
            count = (len(path.vertices) - 3) // 2
            (x, low), high = path.vertices[1 : count + 1].T, path.vertices[-2 : count + 1 : -1, 1]
            yield "bands", artist.get_facecolor()[0], {"x": x, "low": low, "high": high}
    elif isinstance(artist, LineCollection):
        ends = np.reshape([own for own in artist.get_segments() if len(own)], (-1, 2, 2))
        along = int(not np.allclose(ends[:, 0, 1], ends[:, 1, 1]))
        arrays = {"at": ends[:, 0, 1 - along], "low": ends[:, 0, along], "high": ends[:, 1, along]}
        yield "segments", artist.get_color()[0], arrays
    elif isinstance(artist, QuadMesh) or artist in artist.axes.images:
        yield "meshes", "k", {"values": np.ma.filled(artist.get_array().astype(float), np.nan)}
    else:
        box = (
            artist.get_bbox() if isinstance(artist, Rectangle) else artist.get_path().get_extents()
        )
        arrays = dict(zip(("x", "y", "width", "height"), box.bounds, strict=True))
        yield "bars", artist.get_facecolor(), arrays
