"""Files that replace nothing unasked and survive a crash whole, and locks that end with their
process."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hepafed_shared.errors import HepafedError

PRIVATE, PUBLIC = 0o600, 0o644

Stamp = tuple[int, int, int, int]


def claim(
    targets: Iterable[Path],
    *,
    overwrite: bool,
    inputs: Collection[Path] = (),
    suffixes: tuple[str, ...] = (),
) -> None:
    """Checks, before any work, that these files or folders can be written. They may replace no
    input, and nothing else without `overwrite`."""
    for target in targets:
        for path in filter(Path.exists, inputs) if target.exists() else ():
            if any(map(target.samefile, (path, *path.resolve().parents))):
                raise HepafedError(
                    f"Writing {target} would replace one of the inputs, {path}. Choose another "
                    "--out."
                )
        if suffixes and (target.is_dir() or target.suffix.lower() not in suffixes):
            raise HepafedError(f"{target}: give --out a file that ends in {' or '.join(suffixes)}.")
        if target.exists() and not overwrite:
            raise HepafedError(
                f"{target} exists. Choose another --out, or pass --overwrite to replace it."
            )


@contextmanager
def drafted(folder: Path, last: str = "", outdated: Iterable[Path] = ()) -> Iterator[Path]:
    """Yields a hidden folder to write in. If the block ends well, the `outdated` paths are deleted
    and its files move into `folder`, each whole, with those under the name `last` at the end."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{last}.draft-", dir=folder) as name:
        yield (draft := Path(name))
        written = [file.relative_to(draft) for file in draft.rglob("*") if file.is_file()]
        _sync(draft / file for file in written)
        for path in outdated:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        for file in sorted(written, key=lambda file: file.parts[0] == last):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (draft / file).replace(folder / file)
    _sync({folder / parent for file in written for parent in file.parents})


def write(path: Path, content: str | bytes, mode: int = PRIVATE) -> None:
    """A reader finds the old content or the new, and never a part."""
    with drafted(path.parent, path.name) as draft:
        (draft / path.name).write_bytes(content.encode() if isinstance(content, str) else content)
        (draft / path.name).chmod(mode)


def _sync(paths: Iterable[Path]) -> None:
    for path in paths if os.name == "posix" else ():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def safe_name(text: str) -> str:
    """For a file: the text's letters and digits, in any script."""
    return "-".join(re.findall(r"\w+", text))[:50] or "study"


def stamp(path: Path) -> Stamp:
    """Changes when the file does, even if its modification time is put back."""
    found = path.stat()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


@contextmanager
def locked(path: Path, refusal: str, seconds: float = 3) -> Iterator[None]:
    try:
        # The wait outlasts `is_locked`, and a process that is just ending.
        held = FileLock(path, mode=PRIVATE).acquire(timeout=seconds)
    except Timeout:
        raise HepafedError(refusal) from None
    with held:
        yield


def is_locked(path: Path) -> bool:
    try:
        with FileLock(path, mode=PRIVATE).acquire(blocking=False):
            return False
    except Timeout:
        return True


def make_private(folder: Path, beside: list[Path], remedy: str) -> None:
    """Makes a folder for secrets, unless that or a file `beside` it would be replaced."""
    for path in (folder, *beside):
        if path.exists():
            raise HepafedError(f"{path} exists, and is left as it is. {remedy}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700)
