"""The stylesheet and the colours of hepafed's pages."""

from importlib.resources import files

from markupsafe import Markup

COLOURS = ("#0b5fa5", "#d55e00", "#00876c", "#a64d8f", "#b58900", "#56a9dd", "#6b6b6b", "#111111")
"""Matplotlib's C0 to C7 in a figure. Neighbours differ also to a colour-blind reader."""


def stylesheet() -> Markup:
    """For a page's <style> element."""
    return Markup(files(__package__).joinpath("style.css").read_text(encoding="utf-8"))
