"""The patients that each approval covers, as they were read then. The export is free to change.

A snapshot holds only the study's columns, and is deleted when its approval ends.
"""

import dataclasses
import io
import json
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from hepafed_shared import files
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.patients import Patients

FORMAT = 1


class Snapshots:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keep(self, fingerprint: str, patients: Patients) -> None:
        arrays: dict[str, Any] = {}
        columns = {}
        for field in dataclasses.fields(patients):
            if isinstance(value := getattr(patients, field.name), pd.DataFrame):
                columns[field.name] = list(value.columns)
            if isinstance(value, pd.DataFrame | np.ndarray):
                arrays[field.name] = np.asarray(value, float if field.name in columns else None)
        ids = None if patients.ids is None else list(patients.ids)
        header = json.dumps({"format": FORMAT, "ids": ids, "columns": columns}).encode()
        np.savez(content := io.BytesIO(), header=np.frombuffer(header, np.uint8), **arrays)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        files.write(self._path(fingerprint), content.getvalue())

    def load(self, fingerprint: str) -> Patients:
        try:
            with np.load(self._path(fingerprint), allow_pickle=False) as stored:
                parts = dict(stored)
            header = json.loads(parts.pop("header").tobytes())
        except (OSError, EOFError, ValueError, KeyError, BadZipFile):
            raise HepafedError(
                f"{self._path(fingerprint)} is missing or damaged. Approve the study again, on "
                "the export as it was."
            ) from None
        if header["format"] > FORMAT:
            raise HepafedError(f"{self._path(fingerprint)} was written by a newer hepafed.")
        for name, columns in header["columns"].items():
            parts[name] = pd.DataFrame(parts[name], columns=columns)
        ids = header["ids"]
        return Patients(ids=None if ids is None else pd.Index(ids, dtype=object), **parts)

    def stamp(self, fingerprint: str) -> files.Stamp | None:
        return files.stamp(path) if (path := self._path(fingerprint)).exists() else None

    def sweep(self, standing: Collection[str]) -> None:
        """Deletes all but these. Call it while writing to the ledger, as `keep` is called."""
        for path in set(self._folder.glob("*")) - set(map(self._path, standing)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _path(self, fingerprint: str) -> Path:
        return self._folder / f"{fingerprint}.npz"
