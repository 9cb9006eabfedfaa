"""Pydantic's errors in plain words: the key, what it takes, and the value that it has.

For example, "privacy.epsilon: should be from 0.05 to 50, not 100".
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from hepafed_shared.study.declarations import suggestion

_WHOLE, _NUMBER, _TEXT = "a whole number", "a number", "text in quotation marks"
_SECTION = "a section, or keys and values in curly brackets"
_WANTED = {
    "bool": "true or false",
    "int": _WHOLE,
    "float": _NUMBER,
    "finite": _NUMBER,
    "string": _TEXT,
    "path": _TEXT,
    "tuple": "a list, in square brackets",
    "list": "a list, in square brackets",
    "model": _SECTION,
    "dict": _SECTION,
}
"""By the first word of an error's type, such as `int_type` or `int_parsing`."""
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
_LONGEST_SHOWN = 60


def may_hold_password(text: str) -> bool:
    return bool(re.search("(?i)://|password", text))


def described(
    kind: type[BaseModel], document: dict[str, Any], problems: Sequence[ErrorDetails]
) -> list[str]:
    """One line for each fault. A key that takes several forms has an error for each of them."""
    lines: list[str] = []
    refused: dict[tuple[str, str], list[str]] = {}
    places = [_keys_of(document, problem) for problem in problems]
    lists_with_faults = {tuple(keys) for keys, in_list in places if in_list}
    for problem, (keys, in_list) in zip(problems, places, strict=True):
        if not in_list and tuple(keys) in lists_with_faults:
            continue  # The list itself is right, whatever else the key would take.
        if wanted := _wanted(problem, _fields_at(kind, keys[:-1]).get(keys[-1]) if keys else None):
            subject = "its name " if "[key]" in problem["loc"] else "each value " * in_list
            start = _line(keys, f"{subject}should be")
            refused.setdefault((start, _shown(problem["input"])), []).append(wanted)
        elif not _follows_from_another(problem):
            lines.append(_other_line(kind, keys, problem))
    for (start, value), forms in refused.items():
        distinct = dict.fromkeys(own for own in forms if own != _WHOLE or _NUMBER not in forms)
        lines.append(f"{start} {', or '.join(distinct)}{value and f', not {value}'}")
    return list(dict.fromkeys(lines))


def _line(keys: list[str], message: str) -> str:
    return f"{'.'.join(keys)}: {message}" if keys else message


def _keys_of(document: dict[str, Any], problem: ErrorDetails) -> tuple[list[str], bool]:
    """The user's own keys, and whether the fault is in a value of a list there.

    Pydantic's location also names the members of unions that it tried.
    """
    keys: list[str] = []
    node: Any = document
    in_list = False
    for step in problem["loc"]:
        if isinstance(node, dict) and step in node:
            keys.append(str(step))
            node, in_list = node[step], False
        elif isinstance(node, list) and isinstance(step, int) and step < len(node):
            node, in_list = node[step], True
    return keys, in_list


def _wanted(problem: ErrorDetails, field: FieldInfo | None) -> str | None:
    """What would have been taken, to follow "should be". None if the fault is of another sort."""
    fault, facts = problem["type"], problem.get("ctx", {})
    if fault == "literal_error":
        return str(facts["expected"]).replace("'", '"')
    if fault == "string_pattern_mismatch":
        return (field and field.description) or f"text of the form {facts['pattern']}"
    if fault == "string_too_short":
        return f"text of {facts['min_length']} or more characters"
    if fault == "string_too_long":
        return f"text of at most {facts['max_length']:,} characters"
    if fault == "too_short" and 0 < len(problem["input"]) < facts["min_length"]:
        return f"a list of at least {facts['min_length']} values"
    if fault == "too_long" and isinstance(problem["input"], list):
        return f"a list of at most {facts['max_length']:,} values"
    if fault == "missing" and isinstance(position := problem["loc"][-1], int):
        return f"a list of at least {position + 1} values" if problem["input"] else None
    if facts.keys() & _BOUNDS:
        return _interval(facts, field)
    return _WANTED.get(fault.partition("_")[0])


def _interval(passed: dict[str, Any], field: FieldInfo | None) -> str:
    """The error has only the bound that was passed, and the field has the other."""
    rules = field.metadata if field else []
    ends = passed | {
        end: getattr(own, end) for own in rules for end in _BOUNDS if hasattr(own, end)
    }
    if {"ge", "le"} <= ends.keys():
        return f"from {ends['ge']:.15g} to {ends['le']:.15g}"
    return " and ".join(
        f"{words} {ends[end]:.15g}" for end, words in _BOUNDS.items() if end in ends
    )


def _follows_from_another(problem: ErrorDetails) -> bool:
    """A list is also called too short once its faulty values are taken out."""
    return problem["type"] == "too_short" and bool(problem["input"])


def _other_line(kind: type[BaseModel], keys: list[str], problem: ErrorDetails) -> str:
    fault, facts = problem["type"], problem.get("ctx", {})
    if fault == "extra_forbidden":
        return _line(keys, f"unknown key. {suggestion(keys[-1], _fields_at(kind, keys[:-1]))}")
    if fault == "missing" and isinstance(key := problem["loc"][-1], str):
        return _line([*keys, key], "this key is required")
    if fault in ("missing", "too_short"):
        return _line(keys, "this is empty. List the values that belong here")
    if fault == "too_long":
        most = facts["max_length"]
        return _line(keys, f"should have at most {most:,} entries, not {len(problem['input']):,}")
    if fault in ("union_tag_invalid", "union_tag_not_found"):
        found = f", not {_shown(facts['tag'])}" if "tag" in facts else ""
        return _line(keys, f'needs type = "number" or type = "category"{found}')
    return _line(keys, problem["msg"].removeprefix("Value error, "))


def _shown(value: object) -> str:
    """As in a TOML file, cut short, and with any invisible character spelt out."""
    if isinstance(value, dict):
        return "a section"
    text = json.dumps(value, ensure_ascii=False, default=str)
    if may_hold_password(text):
        return ""
    text = "".join(own if own.isprintable() else ascii(own)[1:-1] for own in text[:_LONGEST_SHOWN])
    return text + "…" * (len(text) >= _LONGEST_SHOWN)


def _fields_at(kind: type[BaseModel], path: list[str]) -> dict[str, FieldInfo]:
    """The keys that the section at `path` accepts."""
    models = [kind]
    for key in path:
        fields = [model.model_fields[key] for model in models if key in model.model_fields]
        # A key that is no field is the user's own name for a variable or an outcome.
        models = [inner for field in fields for inner in _models_in(field.annotation)] or models
    return {key: field for model in models for key, field in model.model_fields.items()}


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
