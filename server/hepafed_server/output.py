"""A run's output folder."""

import json
from collections.abc import Collection
from pathlib import Path

from hepafed_server.conduct import Completed
from hepafed_server.report.study import write_report
from hepafed_shared import files
from hepafed_shared.models.bundle import Bundle

RESULTS = "results.json"
"""It is deleted first and put in place last, so it marks a finished run."""
PUBLISHED = (RESULTS, "report.html", "model", "tables", "figures", "next-model")
_PUBLISHING = ".publishing"


def claim(folder: Path, *, overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """What a run left there when it was cut off before its results is no obstacle."""
    cut_off = (folder / _PUBLISHING).exists() and not (folder / RESULTS).exists()
    files.claim([folder / n for n in PUBLISHED], overwrite=overwrite or cut_off, inputs=inputs)
    folder.mkdir(parents=True, exist_ok=True)


def holds(folder: Path, fingerprint: str) -> bool:
    """Whether that proposal's results are in the folder."""
    try:
        return bool(json.loads((folder / RESULTS).read_bytes())["fingerprint"] == fingerprint)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def publish_model(bundle: Bundle, folder: Path) -> Path:
    """The model alone, before it is validated. Earlier results keep their own until the end."""
    name = "next-model" if (folder / RESULTS).exists() else "model"
    with files.drafted(folder, RESULTS) as draft:
        bundle.save(draft / name)
        (folder / _PUBLISHING).touch()
    return folder / name


def publish(completed: Completed, folder: Path) -> None:
    """A failure in the writing leaves earlier results as they were."""
    outdated = [*(folder / name for name in PUBLISHED), *folder.glob(f".{RESULTS}.draft-*")]
    with files.drafted(folder, RESULTS, outdated) as draft:
        if completed.model:
            completed.bundle.save(draft / "model")
        write_report(completed.proposal, completed.findings, completed.results["exchanges"], draft)
        text = json.dumps(completed.results, indent=2, allow_nan=False, ensure_ascii=False)
        (draft / RESULTS).write_text(text + "\n", encoding="utf-8")
        (folder / _PUBLISHING).touch()
    (folder / _PUBLISHING).unlink()
