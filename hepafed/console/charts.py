"""The consoles' two figures, in the reports' style and at a phone's width."""

from collections.abc import Callable, Mapping
from datetime import date
from functools import lru_cache
from threading import Lock

from markupsafe import Markup

from hepafed_server.report.drawing import GUIDE, PHONE_WIDTH, Canvas, fitted, legend, series
from hepafed_server.report.rendering import drawn, inline, svg

_drawing = Lock()  # Matplotlib's style is global.


def budget_chart(history: Mapping[str, float], limit: float | None) -> Markup:
    def draw(figure: Canvas) -> None:
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

        axes = figure.subplots()
        days = date2num([*map(date.fromisoformat, history), date.today()])  # type: ignore[no-untyped-call]
        totals = [0.0, *history.values()]
        x = [days[0] - max(7, (days[-1] - days[0]) / 10), *days[:-1], max(days) + 1]
        axes.step(x, [*totals, totals[-1]], where="post", label="Spent", **series(0))
        if limit:
            axes.axhline(limit, label="Lifetime budget", **GUIDE)
        axes.xaxis.set_major_locator(ticks := AutoDateLocator(minticks=2, maxticks=5))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
        axes.set(ylabel="ε", ylim=(0, 1.1 * max(totals[-1], limit or 0, 0.1)))
        legend(figure)

    return _chart("budget", draw)


def training_chart(losses: Mapping[str, Mapping[int, float]]) -> Markup:
    return _training_chart(tuple((name, tuple(own.items())) for name, own in losses.items()))


@lru_cache(4)  # An open page asks for it again every few seconds.
def _training_chart(lines: tuple[tuple[str, tuple[tuple[int, float], ...]], ...]) -> Markup:
    def draw(figure: Canvas) -> None:
        axes = figure.subplots()
        for index, (name, points) in enumerate(lines):
            x, y = zip(*points, strict=True)
            axes.plot(x, y, marker=".", markersize=3, label=fitted(name), **series(index))
        axes.set(xlabel="Round", ylabel="Mean loss")
        axes.locator_params("x", integer=True)
        legend(figure)

    return _chart("training", draw)


def _chart(name: str, draw: Callable[[Canvas], None]) -> Markup:
    with _drawing, drawn(draw, (PHONE_WIDTH * 1.05, 2.4)) as figure:
        return inline(svg(figure), name)
