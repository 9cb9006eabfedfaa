"""`site start`: the ClientApp, kept warm on a connection that it makes again whenever it breaks."""

import gc
import random
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from flwr.app import Context, Message, RecordDict

from hepafed_client.app import app
from hepafed_client.daemon.connection import Connection, LinkError
from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.daemon.node import node_config, warm_site
from hepafed_client.daemon.sync import connect, sync
from hepafed_client.site.logs import log, public
from hepafed_shared import files
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.fleet import HOLD
from hepafed_shared.protocol.flower.identity import stamp

_LONGEST_PAUSE = 8.0


def serve(folder: SiteFolder) -> None:
    """Runs until it is interrupted."""
    with files.locked(folder.daemon_lock, f"The daemon of {folder.path} is running already."):
        site = warm_site(folder).current()
        public.info("%s is ready. Its private log is %s.", site.name, folder.log_file)
        try:
            warm_site(folder).get_ready()
            _keep_connected(folder)
        except HepafedError:
            raise
        except Exception:  # Its text may quote a patient.
            log.exception("The daemon failed")
            raise HepafedError(f"The daemon failed. The cause is in {folder.log_file}.") from None


def _keep_connected(folder: SiteFolder) -> None:
    said, pause, oversize = "", 0.0, 0
    while True:
        try:
            invitation, synced = folder.invitation(), -HOLD
            with connect(folder) as connection:
                connection.activate()
                if not oversize:
                    public.info("Connected to %s.", connection.address)
                    said = ""
                while folder.invitation() == invitation:  # A new one needs no restart.
                    if time.monotonic() - synced > 0.9 * HOLD:
                        _tidy(folder, connection, oversize)
                        synced = time.monotonic()
                    _answer_one(folder, connection)
                    gc.collect(0)  # An HTTP response and its bytes are in a cycle.
                    pause, oversize = 0.0, 0
        except LinkError as error:
            if str(error) != said:
                public.warning("%s The site keeps trying.", said := str(error))
            pause, oversize = min(max(2 * pause, 0.5), _LONGEST_PAUSE), error.oversize
            time.sleep(pause * random.uniform(0.5, 1))


def _tidy(folder: SiteFolder, connection: Connection, oversize: int) -> None:
    """A full disk or a slip in site.toml must not end the daemon."""
    try:
        for fingerprint in sync(folder, connection, oversize).proposals:
            public.info("The proposal %s waits for the steward.", fingerprint[:8])
        warm_site(folder).get_ready()
    except LinkError:
        raise
    except (HepafedError, OSError, sqlite3.Error) as error:
        public.warning("The site's folder cannot be kept up to date: %s", error)


def _answer_one(folder: SiteFolder, connection: Connection) -> None:
    if message := connection.pull():
        ids = message.metadata.run_id, connection.node.node_id
        with _beating(connection):
            try:
                reply = app(message, Context(*ids, node_config(folder), RecordDict(), {}))
            except ValueError:
                public.warning("Refused a message of a type that hepafed does not use.")
                reply = Message(RecordDict(), reply_to=message)
            stamp(reply, uuid4().hex)
            connection.push(reply)


@contextmanager
def _beating(connection: Connection) -> Iterator[None]:
    """Shows that the site is alive through a long computation. An open pull does so otherwise."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(HOLD / 2):
            with suppress(LinkError, RuntimeError):  # The connection may be closing.
                connection.heartbeat()

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
