"""How the ClientApp finds the site of a folder, in the daemon and on a stock SuperNode alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from flwr.app import Context, UserConfig

from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.daemon.settings import Settings
from hepafed_client.site.ledger import Ledger
from hepafed_client.site.logs import keep_private
from hepafed_client.site.site import Site
from hepafed_shared import files
from hepafed_shared.protocol.flower import handover
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.study.proposal import Proposal

FOLDER = "site-dir"


def site_of(
    folder: SiteFolder, settings: Settings, ledger: Ledger, data: Callable[[Proposal], Patients]
) -> Site:
    return Site(
        settings.name, folder.secret(), ledger, data, policy=settings.policy, device=settings.device
    )


class WarmSite:
    """The site as its settings stand now. While they cannot be read, it answers nothing."""

    def __init__(self, folder: SiteFolder) -> None:
        keep_private(folder.log_file)
        self._folder, self._ledger = folder, folder.open_ledger()
        self._kept: tuple[files.Stamp, Site] | None = None
        self._loaded: dict[tuple[str, files.Stamp | None], Patients] = {}

    def current(self) -> Site:
        stamp = files.stamp(self._folder.settings_file)
        if self._kept is None or self._kept[0] != stamp:
            settings = self._folder.settings()
            with self._ledger.writing():
                self._ledger.note_policy(settings.policy)
            self._kept = stamp, site_of(self._folder, settings, self._ledger, self._patients)
        return self._kept[1]

    def get_ready(self) -> None:
        self._loaded = {
            key: own for key, own in self._loaded.items() if key[0] in self._ledger.standing()
        }
        self.current().get_ready()

    def _patients(self, proposal: Proposal) -> Patients:
        snapshots, fingerprint = self._folder.snapshots, proposal.fingerprint
        if (key := (fingerprint, snapshots.stamp(fingerprint))) not in self._loaded:
            self._loaded = {key: snapshots.load(fingerprint)}
        return self._loaded[key]


warm_site = cache(WarmSite)


def node_config(folder: SiteFolder) -> UserConfig:
    return {handover.SITES: f"{__name__}:{open_site.__name__}", FOLDER: str(folder.path)}


@contextmanager
def open_site(context: Context) -> Iterator[dict[str, Site]]:
    site = warm_site(SiteFolder(Path(str(context.node_config[FOLDER])))).current()
    yield {site.name: site}
