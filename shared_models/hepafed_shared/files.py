"""Files that survive a crash whole, and locks that end with their process."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hepafed_shared.errors import HepafedError

PRIVATE, PUBLIC = 0o600, 0o644

Stamp = tuple[int, int, int, int]


def write(path: Path, content: str | bytes, mode: int = PRIVATE) -> None:
    """A reader finds the old content or the new, and never a part."""
    descriptor, name = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(descriptor)
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def stamp(path: Path) -> Stamp:
    """Changes when the file does, even if its modification time is put back."""
    found = path.stat()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    try:
        # The wait outlasts `is_locked`, and a process that is just ending.
        held = FileLock(path, mode=PRIVATE).acquire(timeout=3)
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
