"""The model bundle: a folder of JSON and safetensors, which holds no code and no patient row.

model.json has the checksums of the other files and of its own content. They show damage and
edits. They are no signature: whoever means to forge a model can work them out again.
"""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from hepafed_shared.arrays import Frozen, split
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.card import model_card
from hepafed_shared.models.kind import risk_function
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.study.proposal import VERSION
from hepafed_shared.study.schema import Study

FORMAT = 2
MOST_BYTES = 10**9
"""Of each file."""
_MODEL, _WEIGHTS, _CARD = "model.json", "weights.safetensors", "model_card.json"


class Bundle(Frozen):
    format: Literal[1, 2] = 2
    version: str = VERSION
    study: Study
    """From format 2 on, its `given` names the bundle that this one was made from, if any."""
    model: RiskModel
    results: dict[str, Any]
    """The study's results.json."""

    def save(self, folder: Path) -> None:
        text, arrays = split(self)
        weights, kind = safetensors.numpy.save(arrays), self.study.model.kind
        card = model_card(self.study, self.model, self.results, kind).model_dump(mode="json")
        document = json.loads(text)
        document["checksums"] = {
            _MODEL: _checksum(document),
            _WEIGHTS: _checksum(weights),
            _CARD: _checksum(card),
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _WEIGHTS).write_bytes(weights)
        for name, content in ((_CARD, card), (_MODEL, document)):
            text = json.dumps(content, indent=1, ensure_ascii=False)
            (folder / name).write_text(f"{text}\n", encoding="utf-8")


def bundle_folder(path: Path) -> Path:
    """From that folder itself, from its model.json, or from the run's output folder."""
    folder = path.parent if path.name == _MODEL else path
    return folder / "model" if (folder / "model").is_dir() else folder


def load_bundle(path: Path) -> Bundle:
    folder = bundle_folder(path)
    document = _read_json(folder / _MODEL)
    found = document.get("format")
    if isinstance(found, int) and found > FORMAT:
        raise HepafedError(
            f"{folder / _MODEL} has format {found}, from a newer hepafed. This one ({VERSION}) "
            f"reads formats up to {FORMAT}: upgrade it to open the model."
        )
    checksums, weights = document.pop("checksums", None), _read(folder / _WEIGHTS)
    contents = {_MODEL: document, _WEIGHTS: weights, _CARD: _read_json(folder / _CARD)}
    for name, content in contents.items():
        if not isinstance(checksums, dict) or checksums.get(name) != _checksum(content):
            raise _damaged(folder / name, f"it does not match its checksum in {_MODEL}")
    try:
        arrays = safetensors.numpy.load(weights)
    except (SafetensorError, KeyError):
        raise _damaged(folder / _WEIGHTS, "it is not a safetensors file of numbers") from None
    try:
        bundle = Bundle.model_validate(document, context=arrays)
        _check_states(bundle)
    except (ValueError, LookupError):
        version = document.get("version")
        if version != VERSION:
            raise HepafedError(
                f"{folder / _MODEL} was written by hepafed {version!r}, and {VERSION} cannot read "
                "it. If that version is newer, upgrade to open the model."
            ) from None
        raise _damaged(folder / _MODEL, "its parts do not fit together") from None
    return bundle


def _check_states(bundle: Bundle) -> None:
    study, model = bundle.study, bundle.model
    if list(model.fitted) != study.kinds:
        raise ValueError("other kinds than the study's")
    for kind, fitted in model.fitted.items():
        risk_function(study, model.encoding, kind).check_state(fitted)
        arrays = fitted.weights, *fitted.arrays.values()
        if len(fitted.heads) != len(study.predicted) or not all(
            np.isfinite(a).all() for a in arrays
        ):
            raise ValueError("heads of another study, or weights that are not numbers")


def _checksum(content: object) -> str:
    """Of JSON, it is over the content: line ends may change in transit, but not the keys' order."""
    raw = content if isinstance(content, bytes) else json.dumps(content).encode()
    return hashlib.sha256(raw).hexdigest()


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise _damaged(path, f"it is larger than any model's, at over {MOST_BYTES:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise HepafedError(
            f"{path.parent} is not a whole model: {path.name}: {error.strerror}. Give the output "
            "folder of a run, or its model folder."
        ) from None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(_read(path))
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise _damaged(path, "it is not a JSON object")
    return document


def _damaged(path: Path, cause: str) -> HepafedError:
    return HepafedError(f"{path} is damaged: {cause}. Copy the model again from its run.")
