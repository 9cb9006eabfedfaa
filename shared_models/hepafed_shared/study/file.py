"""Reading a study file, with errors that name the key."""

import json
import re
import tomllib
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hepafed_shared.errors import HepafedError
from hepafed_shared.study import extensions
from hepafed_shared.study.problems import described, may_hold_password
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import Model
from hepafed_shared.study.spelling import respell
from hepafed_shared.text import decode

ModelT = TypeVar("ModelT", bound=BaseModel)

MOST_BYTES = 10**7
"""Of a study file or a mapping file."""


def load_study(path: Path, overrides: Iterable[str] = ()) -> Study:
    """Reads a study file. Each override is written `section.key=value`."""
    study = study_from(read_study(path, overrides), f"{path}")
    if study.given:
        raise HepafedError(f"{path}: [given] pins a finished model. Give its folder with --model.")
    return study


def read_study(path: Path, overrides: Iterable[str] = ()) -> dict[str, Any]:
    """The file's keys and values, unchecked."""
    document = read_toml(path)
    changes = list(overrides)
    asked: dict[str, Any] = {}
    for override in changes:
        _override(asked, override)
    if str(_kind(document)).lower() != str(_kind(asked, _kind(document))).lower():
        document.pop("model", None)  # Its other keys are the other network's.
    for override in changes:
        _override(document, override)
    return document


def study_from(document: dict[str, Any], source: str) -> Study:
    kind = str(_kind(document))
    if not kind.islower() and kind.lower() in extensions.installed(extensions.MODELS):
        document["model"]["kind"] = kind.lower()
    study = validated(Study, document, source)
    extensions.packages_of(study)  # It names a model kind or an analysis that is not installed.
    if study.model.model_extra:
        settings = extensions.load(extensions.MODELS, study.model.kind).function.Settings
        validated(settings, study.model.model_extra, f"{source}, [model]")
    return study


def read_toml(path: Path | zipfile.Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise HepafedError(f"{path} is over {MOST_BYTES:,} bytes. Is it the data, by mistake?")
        text = decode(content)
        return tomllib.loads(text)
    except OSError as error:
        raise HepafedError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise HepafedError(f"{path} is not text. Save it as plain text, in UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise HepafedError(f"{path} is not valid TOML: {error}{_line_of(error, text)}") from None


def toml_value(value: object) -> str:
    """A string, a number or a list of them, on one line."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_key(name: str) -> str:
    return name if re.fullmatch("[A-Za-z0-9_-]+", name) else toml_value(name)


def _line_of(error: Exception, text: str) -> str:
    """The line that the parser stopped at, with any invisible character spelt out.

    One that could hold a password is not shown.
    """
    numbers = re.findall(r"at line (\d+)", str(error))
    lines = [text.split("\n")[int(at) - 1][:200] for at in numbers]
    return "".join(f"\n  {line!r}" for line in lines if not may_hold_password(line))


def validated(kind: type[ModelT], document: dict[str, Any], source: str) -> ModelT:
    """The document as a `kind`, or one error that lists all that is wrong with it.

    A value that has just one reading, such as "365" or "Half", is corrected in the document.
    """
    while True:
        try:
            return kind.model_validate(document)
        except ValidationError as error:
            problems = error.errors()
        if not sum(respell(document, problem) for problem in problems):
            lines = described(kind, document, problems)
            raise HepafedError(f"{source}:\n" + "\n".join(f"  {line}" for line in lines))


def _kind(document: dict[str, Any], default: object = Model().kind) -> object:
    model = document.get("model")
    return model.get("kind", default) if isinstance(model, dict) else default


def _override(document: dict[str, Any], override: str) -> None:
    dotted, equals, text = override.partition("=")
    if not equals:
        raise HepafedError(f"--set {override}: write it as section.key=value")
    *sections, key = dotted.strip().split(".")
    for section in sections:
        document = document.setdefault(section, {})
        if not isinstance(document, dict):
            raise HepafedError(f"--set {override}: {section} is not a section")
    document[key] = typed_value(text)


def typed_value(text: str) -> Any:
    """A value as TOML writes it, or else a string without its quotes, as a shell leaves it."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()
