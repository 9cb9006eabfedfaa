"""The output folder while a simulation works in it: locked, with the journal hidden inside."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from hepafed_server import output
from hepafed_server.transport.journal import Journal
from hepafed_shared.errors import HepafedError

UNFINISHED = ".unfinished"
_FAILED, _LOCK = "failed", "lock"


@dataclass(frozen=True)
class RunFolder:
    path: Path
    overwrite: bool

    @property
    def _private(self) -> Path:
        return self.path / UNFINISHED

    @contextmanager
    def journal(self, identity: str) -> Iterator[Journal]:
        """The run's journal, resumed if it is there, and deleted when the block ends well."""
        own, failed = self._private / f"{identity}.journal", self._private / _FAILED
        others = set(self._private.glob("*.journal")) - {own}
        if others and not (self.overwrite or failed.exists()):
            raise HepafedError(
                f"{self.path} holds an interrupted run of another study, or of other data. Run "
                "that one again to finish it, choose another --out, or pass --overwrite."
            )
        if others or (self.overwrite and failed.exists()):
            self._empty()
        failed.unlink(missing_ok=True)
        try:
            with closing(Journal(own, identity)) as journal:
                yield journal
        except HepafedError:
            failed.touch()  # The remedy may be to change the study, which must not be refused.
            raise
        self._empty()

    def _empty(self) -> None:
        for entry in self._private.iterdir():
            if entry.name != _LOCK:
                entry.unlink()


@contextmanager
def claimed(path: Path, *, overwrite: bool, inputs: Collection[Path] = ()) -> Iterator[RunFolder]:
    """Refuses a folder that holds results, or that another run is working in."""
    private = path / UNFINISHED
    path.mkdir(parents=True, exist_ok=True)
    private.mkdir(mode=0o700, exist_ok=True)
    try:
        held = FileLock(private / _LOCK).acquire(blocking=False)
    except Timeout:
        raise HepafedError(
            f"Another run is working in {path}. Wait for it, or choose another --out."
        ) from None
    try:
        with held:
            output.claim(path, overwrite=overwrite, inputs=inputs)
            yield RunFolder(path, overwrite)
    finally:
        with suppress(OSError):  # Another run may have entered since the lock was released.
            if {entry.name for entry in private.iterdir()} <= {_LOCK}:
                with FileLock(private / _LOCK).acquire(blocking=False):
                    (private / _LOCK).unlink()
                private.rmdir()
