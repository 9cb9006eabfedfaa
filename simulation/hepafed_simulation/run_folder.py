"""The output folder while a simulation works in it: locked, with the journal hidden inside."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hepafed_server import output
from hepafed_server.transport.journal import Journal
from hepafed_shared.errors import HepafedError

UNFINISHED = ".unfinished"
_FAILED, _LOCK = "failed", "lock"


@contextmanager
def journal_in(path: Path, identity: str, *, overwrite: bool) -> Iterator[Journal]:
    """The run's journal in a claimed folder: resumed if it is there, and deleted at a good end."""
    own, failed = path / UNFINISHED / f"{identity}.journal", path / UNFINISHED / _FAILED
    others = set(own.parent.glob("*.journal")) - {own}
    if others and not (overwrite or failed.exists()):
        raise HepafedError(
            f"{path} holds an interrupted run of another study, or of other data. Run that one "
            "again, with the release that began it, choose another --out, or pass --overwrite."
        )
    if others or (overwrite and failed.exists()):
        for old in own.parent.glob("*.journal*"):
            old.unlink()
    failed.unlink(missing_ok=True)
    try:
        with closing(Journal(own, identity, simulated=True)) as journal:
            yield journal
    except HepafedError:
        failed.touch()  # The remedy may be to change the study, which must not be refused.
        raise
    own.unlink()


@contextmanager
def claimed(path: Path, *, overwrite: bool, inputs: Collection[Path] = ()) -> Iterator[None]:
    """Refuses a folder that holds results, or that another run is working in."""
    private = path / UNFINISHED
    private.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        held = FileLock(private / _LOCK).acquire(blocking=False)
    except Timeout:
        raise HepafedError(
            f"Another run is working in {path}. Wait for it, or choose another --out."
        ) from None
    try:
        with held:
            output.claim(path, overwrite=overwrite, inputs=inputs)
            yield
    finally:
        with suppress(OSError):  # Another run may have entered since the lock was released.
            if {entry.name for entry in private.iterdir()} <= {_LOCK}:
                with FileLock(private / _LOCK).acquire(blocking=False):
                    (private / _LOCK).unlink()
                private.rmdir()
