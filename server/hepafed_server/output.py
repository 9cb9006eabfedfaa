"""A run's output folder."""

import json
import shutil
import tempfile
from collections.abc import Iterable
from itertools import product
from pathlib import Path

from hepafed_server.conduct import Completed
from hepafed_server.report.study import write_report
from hepafed_shared.errors import HepafedError

PUBLISHED = ("model", "tables", "figures", "report.html", "results.json")
"""In the order that they are put in place, so results.json marks a finished run."""


def claim(folder: Path, *, overwrite: bool) -> None:
    """Checks, before any work, that the results can go to `folder` and replace nothing."""
    earlier = [name for name in PUBLISHED if (folder / name).exists()]
    if earlier and not overwrite:
        raise HepafedError(
            f"{folder} already holds {', '.join(earlier)}. Choose another --out, or pass "
            "--overwrite to replace them."
        )
    folder.mkdir(parents=True, exist_ok=True)


def require_apart(folder: Path, inputs: Iterable[Path]) -> None:
    """Refuses an input that publishing would delete along with earlier results."""
    for path, name in product(inputs, PUBLISHED):
        if path.resolve().is_relative_to((folder / name).resolve()):
            raise HepafedError(
                f"The results would replace {folder / name}, and with it the input {path}. "
                "Choose another --out."
            )


def publish(completed: Completed, folder: Path) -> None:
    """Writes everything aside first, so that a failure leaves earlier results as they were."""
    with tempfile.TemporaryDirectory(prefix=".publishing-", dir=folder) as name:
        draft = Path(name)
        completed.bundle.save(draft / "model")
        write_report(completed.proposal, completed.findings, completed.results["exchanges"], draft)
        text = json.dumps(completed.results, indent=2, allow_nan=False, ensure_ascii=False)
        (draft / "results.json").write_text(text + "\n", encoding="utf-8")
        for entry in PUBLISHED:
            if (folder / entry).is_dir():
                shutil.rmtree(folder / entry)
            if (draft / entry).exists():
                (draft / entry).replace(folder / entry)
