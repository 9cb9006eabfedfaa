"""The study files that the lead is working on. They are ordinary ones, in the folder `studies`."""

import hashlib
from dataclasses import dataclass
from importlib.resources import files as resources
from itertools import count
from pathlib import Path
from typing import Self

from hepafed_server.coordinator.folder import Coordinator
from hepafed_shared import files
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.bundle import Bundle
from hepafed_shared.models.given import load_study_and_model
from hepafed_shared.study.schema import Study
from hepafed_shared.text import decode
from hepafed_simulation import cohorts


def presets() -> dict[str, str]:
    """Each one's study file, by name."""
    return {
        name: resources(cohorts).joinpath(f"{name}/study.toml").read_text("utf-8")
        for name in cohorts.COHORTS
    }


@dataclass(frozen=True)
class Draft:
    coordinator: Coordinator
    name: str

    @classmethod
    def all(cls, coordinator: Coordinator) -> list[Self]:
        found = sorted((coordinator.path / "studies").glob("[!.]*.toml"))
        return [cls(coordinator, path.stem) for path in found]

    @classmethod
    def named(cls, coordinator: Coordinator, name: str) -> Self:
        if (draft := cls(coordinator, name)) not in cls.all(coordinator):
            raise HepafedError(f"There is no draft {name!r}.")
        return draft

    @classmethod
    def create(cls, coordinator: Coordinator, name: str, text: str) -> Self:
        """Under a name that no other has."""
        stem = files.safe_name(name)
        drafts = (cls(coordinator, f"{stem}-{n}" if n > 1 else stem) for n in count(1))
        draft = next(own for own in drafts if not own.file.exists())
        draft.save(text, None)
        return draft

    @property
    def file(self) -> Path:
        return self.coordinator.path / "studies" / f"{self.name}.toml"

    @property
    def text(self) -> str:
        return as_text(self.file.read_bytes(), self.file.name)

    @property
    def model(self) -> Path | None:
        """The finished model that it validates, which a link beside the file names."""
        return self._link.readlink() if self._link.is_symlink() else None

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.model}\n{self.text}".encode()).hexdigest()

    def load(self) -> tuple[Study, Bundle | None]:
        return load_study_and_model(self.file, (), self.model)

    def save(self, text: str, model: Path | None) -> None:
        if self.file.exists() and (text, model) == (self.text, self.model):
            return
        files.write(self.file, text, files.PUBLIC)
        self._link.unlink(missing_ok=True)
        if model:
            self._link.symlink_to(model)
        self.coordinator.audit.add("saved", str(self.file))

    def delete(self) -> None:
        self.file.unlink()
        self._link.unlink(missing_ok=True)
        self.coordinator.audit.add("deleted", str(self.file))

    @property
    def _link(self) -> Path:
        return self.file.with_suffix(".model")


def as_text(content: bytes, name: str) -> str:
    try:
        return decode(content).replace("\r\n", "\n")
    except UnicodeError:
        raise HepafedError(f"{name} is not text. Save it as plain text, in UTF-8.") from None
