"""The files of an experiment on a study: a comparison of models or an ablation.

Each file's name begins with the experiment's, so that they can share a run's folder.
"""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hepafed_server.report.findings import Finding
from hepafed_server.report.page import write_page
from hepafed_shared.data.spreadsheet import csv_text
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class ExperimentFiles:
    name: str
    """The stem of the page, and of the table of AUCs beside it."""
    called: str
    """In a sentence."""
    parts: tuple[str, ...]
    """Patterns that match the names of all of the page's tables and figures, and no others."""

    @property
    def page(self) -> str:
        return f"{self.name}.html"

    def claim(self, out: Path, *, overwrite: bool) -> None:
        """Checks, before any work, that the files can go to `out` and replace nothing."""
        if not overwrite and (earlier := self._within(out)):
            raise HepafedError(
                f"{out} holds {self.called} ({earlier[0].name}). Choose another --out, or pass "
                "--overwrite to replace it."
            )
        out.mkdir(parents=True, exist_ok=True)

    def write(
        self,
        out: Path,
        study: Study,
        title: str,
        findings: Sequence[Finding],
        aucs: Iterable[Sequence[str]],
    ) -> None:
        """Writes everything aside first, so that a failure leaves earlier files as they were."""
        with tempfile.TemporaryDirectory(prefix=f".{self.name}-", dir=out) as name:
            draft = Path(name)
            write_page(
                draft / self.page, title, findings, subtitle=study.name, synthetic=study.synthetic
            )
            (draft / f"{self.name}.csv").write_text(csv_text(aucs), encoding="utf-8", newline="")
            for earlier in self._within(out):
                earlier.unlink()
            for file in self._within(draft):
                (target := out / file.relative_to(draft)).parent.mkdir(exist_ok=True)
                file.replace(target)

    def _within(self, folder: Path) -> list[Path]:
        patterns = [self.page, f"{self.name}.csv"]
        patterns += [f"tables/{part}.csv" for part in self.parts]
        patterns += [f"figures/{part}.svg" for part in self.parts]
        return [file for pattern in patterns for file in folder.glob(pattern)]
