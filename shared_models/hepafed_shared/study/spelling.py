"""Values as people type them in TOML: a number in quotes, or a word in another letter case."""

import re
from typing import Any

from pydantic_core import ErrorDetails

from hepafed_shared.study.declarations import UnknownNameError


def respell(document: dict[str, Any], problem: ErrorDetails) -> bool:
    """Corrects the value that pydantic refused, if it has one reading. Tells whether it did."""
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, UnknownNameError):
        meant = [name for name in cause.known if name.casefold() == cause.name.casefold()]
        holder, key = _place(document, tuple(cause.key.split(".")))
        if len(meant) != 1 or holder[key] is document:
            return False
        return _change(holder, key, _renamed(holder[key], cause.name, meant[0]))
    steps = problem["loc"] + (("type",) if problem["type"] == "union_tag_invalid" else ())
    holder, key = _place(document, steps)
    if not isinstance(text := holder[key], str):
        return False
    text = text.strip().lower()
    if problem["type"] in ("literal_error", "union_tag_invalid", "int_type", "float_type"):
        if re.fullmatch(r"[-+]?\d{1,18}", text):
            return _change(holder, key, int(text))
        if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text):
            return _change(holder, key, float(text))
    if problem["type"] == "bool_type" and text in ("true", "false"):
        return _change(holder, key, text == "true")
    return problem["type"] in ("literal_error", "union_tag_invalid") and _change(holder, key, text)


def _place(document: dict[str, Any], steps: tuple[int | str, ...]) -> tuple[Any, Any]:
    """The container and the key. Steps that name a member of a union are passed over."""
    holder: Any = [document]
    key: Any = 0
    for step in steps:
        node = holder[key]
        keys = (
            range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ()
        )
        if step in keys:
            holder, key = node, step
    return holder, key


def _change(holder: Any, key: Any, value: object) -> bool:
    changed, holder[key] = bool(holder[key] != value), value
    return changed


def _renamed(node: object, old: str, new: str) -> object:
    if isinstance(node, dict):
        return {
            new if key == old and new not in node else key: _renamed(one, old, new)
            for key, one in node.items()
        }
    if isinstance(node, list):
        return [_renamed(one, old, new) for one in node]
    return new if node == old else node
