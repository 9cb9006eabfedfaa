"""The site's data, kept in memory until one of its files changes."""

from pathlib import Path

from hepafed_shared import files
from hepafed_shared.data.loading import data_files, load_site
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.study.schema import Study


class Export:
    def __init__(self, path: Path, mapping: Path | None) -> None:
        self._path, self._mapping = path, mapping
        self._kept: tuple[Study, dict[Path, files.Stamp], Patients] | None = None

    def __call__(self, study: Study) -> Patients:
        try:
            # Taken before the reading, so that a change made meanwhile is seen next time.
            stamps = {path: files.stamp(path) for path in data_files(self._path, self._mapping)}
            if self._kept is None or self._kept[:2] != (study, stamps):
                self._kept = study, stamps, load_site(study, self._path, mapping=self._mapping)
        except OSError as error:
            raise HepafedError(f"{error.filename}: {error.strerror}") from None
        return self._kept[2]
