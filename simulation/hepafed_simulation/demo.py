"""Writes a synthetic cohort and its study file, without replacing anything unasked."""

from pathlib import Path

from hepafed_shared import files
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.declarations import suggestion
from hepafed_shared.study.file import read_toml
from hepafed_simulation import cohorts
from hepafed_simulation.run_folder import claimed

STUDY, SITES = "study.toml", "sites"


def synthesize(
    cohort: str,
    out: Path,
    *,
    seed: int = 1,
    scale: float = 1.0,
    overwrite: bool = False,
    reuse: bool = False,
) -> None:
    """With `reuse`, files that are already just what it would write are no obstacle."""
    if cohort not in cohorts.COHORTS:
        raise HepafedError(f"There is no cohort {cohort!r}. {suggestion(cohort, cohorts.COHORTS)}")
    if (out / SITES).exists() and not _is_synthetic(out / STUDY):
        raise HepafedError(
            f"{out / SITES} exists, and no synthetic study lies beside it, so it may hold real "
            "patients. It is never replaced. Choose another --out."
        )
    # The sites go last, so that an interruption never leaves them without their study.
    with files.drafted(out, last=SITES, outdated=[out / SITES]) as draft:
        cohorts.COHORTS[cohort](draft, seed, scale)
        names = sorted(entry.name for entry in draft.iterdir())
        new = (out / n for n in names if not (reuse and _read(out / n) == _read(draft / n)))
        files.claim(new, overwrite=overwrite)


def prepare_demo(
    cohort: str, out: Path, *, seed: int = 1, scale: float = 1.0, overwrite: bool = False
) -> tuple[Path, Path]:
    """The study file and the sites, in the folder that the results will go to."""
    with claimed(out, overwrite=overwrite):
        synthesize(cohort, out, seed=seed, scale=scale, overwrite=overwrite, reuse=True)
    return out / STUDY, out / SITES


def _is_synthetic(study: Path) -> bool:
    return study.exists() and read_toml(study).get("synthetic") is True


def _read(path: Path) -> dict[Path, bytes]:
    found = [file for file in (path, *path.rglob("*")) if file.is_file()]
    return {file.relative_to(path): file.read_bytes() for file in found}
