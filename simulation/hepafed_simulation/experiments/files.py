"""The files of an experiment on a study: a comparison of models or an ablation.

Each file's name begins with the experiment's, so that they can share a run's folder.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hepafed_server.report.findings import Finding
from hepafed_server.report.page import write_page
from hepafed_shared import files
from hepafed_shared.data.spreadsheet import csv_text
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class ExperimentFiles:
    name: str
    """The stem of the page, and of the table of AUCs beside it."""
    parts: tuple[str, ...]
    """Patterns that match the names of all of the page's tables and figures, and no others."""

    @property
    def page(self) -> str:
        return f"{self.name}.html"

    def claim(self, out: Path, *, overwrite: bool) -> None:
        """Checks, before any work, that the files can go to `out` and replace nothing."""
        files.claim(self._within(out), overwrite=overwrite)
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
        with files.drafted(out, self.page, self._within(out)) as draft:
            write_page(
                draft / self.page, title, findings, subtitle=study.name, synthetic=study.synthetic
            )
            (draft / f"{self.name}.csv").write_text(csv_text(aucs), encoding="utf-8", newline="")

    def _within(self, folder: Path) -> list[Path]:
        patterns = [self.page, f"{self.name}.csv", f"tables/{self.name}.docx"]
        patterns += [f"tables/{part}.csv" for part in self.parts]
        patterns += [f"figures/{part}.{kind}" for part in self.parts for kind in ("svg", "pdf")]
        return [file for pattern in patterns for file in folder.glob(pattern)]
