"""The templates and the colours that hepafed's pages share."""

import re
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

COLOURS = ("#0b5fa5", "#d55e00", "#00876c", "#a64d8f", "#b58900", "#56a9dd", "#6b6b6b", "#111111")
"""Matplotlib's C0 to C7 in a figure. Neighbours differ also to a colour-blind reader."""
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@cache
def templates(package: str) -> Environment:
    """Those in the package's templates folder, which may extend the shared document.html."""
    return Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def xml_text(text: str) -> str:
    """With a space for each control character, which an SVG or a Word file cannot hold."""
    return _NOT_XML.sub(" ", text)
