"""A command's output file, which replaces no input and, unasked, no earlier output."""

import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from hepafed_shared.errors import HepafedError


def claim(out: Path, suffixes: Collection[str], inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Checks, before any work, that the output can go to `out`."""
    if out.is_dir():
        raise HepafedError(f"{out} is a folder. Give --out the name of a file.")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise HepafedError(f"{out} is one of the inputs. Choose another --out.")
    if out.suffix.lower() not in suffixes:
        raise HepafedError(f"{out}: give --out a name that ends in {' or '.join(suffixes)}.")
    if out.exists() and not overwrite:
        raise HepafedError(
            f"{out} exists. Choose another --out, or pass --overwrite to replace it."
        )


def write(out: Path, content: bytes) -> None:
    """Whole or not at all, and for its owner alone, since it is about patients."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=out.parent) as folder:
        draft = Path(folder) / out.name
        draft.touch(mode=0o600)
        draft.write_bytes(content)
        draft.replace(out)
