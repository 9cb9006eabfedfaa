"""A study file key by key: each value as text to edit, and the errors that belong beside it.

A change does what `--set` does, and the file's other keys and comments stay.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, InlineTable, Item

from hepafed_shared.errors import HepafedError
from hepafed_shared.study.file import toml_key, toml_value, typed_value

KeyPath = tuple[str, ...]


@dataclass(frozen=True)
class Key:
    path: KeyPath
    text: str = ""
    comment: str = ""

    @property
    def dotted(self) -> str:
        return ".".join(map(toml_key, self.path))


def keys_of(text: str) -> list[Key] | None:
    """None if it is not TOML."""
    try:
        return list(_keys(tomlkit.parse(text), ()))
    except TOMLKitError:
        return None


def with_values(text: str, values: Mapping[str, str]) -> str:
    """`values` are by dotted key. An empty one removes its key."""
    try:
        document = tomlkit.parse(text)
    except TOMLKitError as error:
        raise HepafedError(f"The study file is not valid TOML: {error}") from None
    for dotted, typed in values.items():
        *sections, key = _path(dotted)
        table: Any = document
        for section in sections:
            fresh = tomlkit.inline_table() if isinstance(table, InlineTable) else tomlkit.table()
            if not isinstance(table := table.setdefault(section, fresh), dict):
                raise HepafedError(f"{dotted}: {section} is not a section.")
        if not typed.strip():
            table.pop(key, None)
        elif isinstance(value := typed_value(typed), str):
            table[key] = value
        else:
            table[key] = tomlkit.parse(f"value = {typed.strip()}").item("value")
    return document.as_string()


def beside(message: str, keys: Sequence[Key]) -> dict[KeyPath, list[str]]:
    """Each line of an error, under the key or else the section that it starts with, or ()."""
    source, *lines = message.split("\n  ") if ":\n  " in message else ["", message]
    prefix = "model." * source.endswith("[model]:")
    places = {key.path[:size] for key in keys for size in range(1, len(key.path) + 1)}
    placed: dict[KeyPath, list[str]] = {}
    for line in (prefix + line for line in lines):
        fitting = (own for own in places if re.match(rf"{re.escape('.'.join(own))}[.: ]", line))
        placed.setdefault(max(fitting, key=len, default=()), []).append(line)
    return placed


def _keys(table: Mapping[str, Any], path: KeyPath) -> Iterator[Key]:
    for name, value in table.items():
        # A section that is written in curly brackets, such as privacy = { … }, is still one.
        if isinstance(value, dict) and not (path and isinstance(value, InlineTable)):
            yield from _keys(value, (*path, name))
        elif not isinstance(value, AoT):
            item: Item = tomlkit.item(value)
            yield Key((*path, name), _text(item), item.trivia.comment.lstrip("# "))


def _text(item: Item) -> str:
    """A string goes without its quotes, wherever it reads back the same."""
    if not isinstance(value := item.unwrap(), str):
        return item.as_string()
    return (
        value
        if value and value.isprintable() and typed_value(value) == value
        else toml_value(value)
    )


def _path(dotted: str) -> KeyPath:
    try:
        node: Any = tomllib.loads(f"{dotted} = 0")
    except tomllib.TOMLDecodeError:
        raise HepafedError(f"{dotted!r} is not a key. Write it as section.key.") from None
    path = []
    while isinstance(node, dict):
        key, node = next(iter(node.items()), ("", None))
        path.append(key)
    return tuple(path)
