"""How the ClientApp finds the site of a folder, in the daemon and on a stock SuperNode alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from flwr.app import Context, UserConfig

from hepafed_client.daemon.export import Export
from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.daemon.settings import Settings
from hepafed_client.site.ledger import Ledger
from hepafed_client.site.logs import keep_private
from hepafed_client.site.site import Site
from hepafed_shared import files
from hepafed_shared.protocol.flower import handover

FOLDER = "site-dir"


def site_of(folder: SiteFolder, settings: Settings, ledger: Ledger, data: Export) -> Site:
    return Site(
        settings.name, folder.secret(), ledger, data, policy=settings.policy, device=settings.device
    )


class WarmSite:
    """The site as its settings stand now. While they cannot be read, it answers nothing."""

    def __init__(self, folder: SiteFolder) -> None:
        keep_private(folder.log_file)
        self._folder, self._ledger = folder, folder.open_ledger()
        self._kept: tuple[files.Stamp, Site] | None = None

    def current(self) -> Site:
        stamp = files.stamp(self._folder.settings_file)
        if self._kept is None or self._kept[0] != stamp:
            settings = self._folder.settings()
            data = Export(settings.data, settings.mapping)
            self._kept = stamp, site_of(self._folder, settings, self._ledger, data)
        return self._kept[1]


warm_site = cache(WarmSite)


def node_config(folder: SiteFolder) -> UserConfig:
    return {handover.SITES: f"{__name__}:{open_site.__name__}", FOLDER: str(folder.path)}


@contextmanager
def open_site(context: Context) -> Iterator[dict[str, Site]]:
    site = warm_site(SiteFolder(Path(str(context.node_config[FOLDER])))).current()
    yield {site.name: site}
