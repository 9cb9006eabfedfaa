"""`site start`: the ClientApp, kept warm on a connection that it makes again whenever it breaks."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from uuid import uuid4

from flwr.app import Context, Message, RecordDict

from hepafed_client.app import app
from hepafed_client.daemon.connection import Connection, LinkError
from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.daemon.node import node_config, warm_site
from hepafed_client.site.logs import public
from hepafed_shared import files
from hepafed_shared.protocol.consortium.fleet import HOLD
from hepafed_shared.protocol.flower.identity import stamp

_LONGEST_PAUSE = 8.0


def serve(folder: SiteFolder) -> None:
    """Runs until it is interrupted."""
    with files.locked(folder.daemon_lock, f"The daemon of {folder.path} is running already."):
        site = warm_site(folder).current()
        public.info("%s is ready. Its private log is %s.", site.name, folder.log_file)
        said, pause = "", 0.0
        while True:
            try:
                invitation = folder.invitation()
                with closing(Connection(invitation, folder.node_key())) as connection:
                    connection.activate()
                    public.info("Connected to %s.", connection.address)
                    said = ""
                    while folder.invitation() == invitation:  # A new one needs no restart.
                        _answer_one(folder, connection)
                        pause = 0.0
            except LinkError as error:
                if str(error) != said:
                    public.warning("%s The site keeps trying.", said := str(error))
                pause = min(max(2 * pause, 0.5), _LONGEST_PAUSE)
                time.sleep(pause * random.uniform(0.5, 1))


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
