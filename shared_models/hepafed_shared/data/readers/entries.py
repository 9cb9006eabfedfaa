"""Files and folders, on disk or in a zip archive. Nothing is ever unpacked to disk."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import cast

from hepafed_shared.data.readers.limits import MOST_BYTES, require_at_most
from hepafed_shared.data.readers.problems import table_error

Entry = Path | zipfile.Path
_HERE = ("", "..")


def stem(entry: Entry) -> str:
    """The name shared by leeds.csv, leeds.csv.gz, leeds.csv.zip and the folder leeds."""
    if entry.is_dir():
        return (
            entry.resolve().name if isinstance(entry, Path) and entry.name in _HERE else entry.name
        )
    packed = entry.name.lower().endswith(".csv.zip")
    return PurePath(_unpacked(entry).stem).stem if packed else _unpacked(entry).stem


def suffix(entry: Entry) -> str:
    """The format, which is ".csv" for leeds.CSV and for leeds.csv.gz."""
    return _unpacked(entry).suffix.lower() or (".csv" if _is_gzip(entry) else "")


def parent(entry: Entry) -> Entry:
    return cast(Entry, entry.parent)


def visible(folder: Entry) -> list[Entry]:
    """What a folder holds, without hidden files and Office's lock files."""
    held: list[Entry] = []
    with suppress(PermissionError):  # A file may be readable in a folder that cannot be listed.
        held += folder.iterdir() if folder.is_dir() else []
    return sorted((one for one in held if not one.name.startswith((".", "~$", "__"))), key=str)


def inside(entry: Entry) -> Entry:
    """A zip archive as a folder, past any folder that merely wraps it all. Else the entry."""
    if entry.is_dir() or suffix(entry) != ".zip":
        return entry
    if not isinstance(entry, Path) or _is_gzip(entry):
        raise table_error(entry, "an archive inside an archive is not read. Unpack the outer one.")
    with readable(entry):
        archive = zipfile.ZipFile(entry)
    require_unpacked_size(archive, entry)
    root: Entry = zipfile.Path(archive)
    while len(held := visible(root)) == 1 and held[0].is_dir():
        root = held[0]
    return root


def require_unpacked_size(archive: zipfile.ZipFile, source: object) -> None:
    size = sum(part.file_size for part in archive.infolist())
    require_at_most(MOST_BYTES, size, "bytes unpacked", source)


def content(entry: Entry) -> bytes:
    with readable(entry):
        if isinstance(entry, Path):
            require_at_most(MOST_BYTES, entry.stat().st_size, "bytes", entry)
        stored = entry.read_bytes()
        if not _is_gzip(entry):
            return stored
        with gzip.open(io.BytesIO(stored)) as stream:  # Seeking measures it, and keeps nothing.
            require_at_most(
                MOST_BYTES, stream.seek(MOST_BYTES + 1), "bytes or more unpacked", entry
            )
        return gzip.decompress(stored)


@contextmanager
def readable(entry: Entry) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
        message = f"the archive cannot be read ({error}). Pack it again, with no password."
        raise table_error(entry, message) from None
    except OSError as error:
        raise table_error(entry, f"{error.strerror or error}.") from None


def _is_gzip(entry: Entry) -> bool:
    return entry.name.lower().endswith(".gz")


def _unpacked(entry: Entry) -> PurePath:
    return PurePath(entry.name[:-3] if _is_gzip(entry) else entry.name)
