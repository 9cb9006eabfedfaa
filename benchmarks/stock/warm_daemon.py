"""The simple way to keep a ClientApp warm: Flower's own connection, polled once a second.

Usage: python -m benchmarks.stock.warm_daemon SITE_DIR
"""

import sys
import time
from functools import partial
from pathlib import Path

from flwr.app import Context, Message, RecordDict
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import (
    pull_and_inflate_object_from_tree,
    push_objects,
)
from flwr.supernode.fleet_http_connection import http_request_response

from hepafed_client.app import app
from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.daemon.node import node_config
from hepafed_shared.protocol.flower.identity import stamp


def main(folder: SiteFolder) -> None:
    invitation, key = folder.invitation(), folder.node_key()
    connection = http_request_response(
        invitation.address, False, invitation.authority.encode(), (key, key.public_key())
    )
    with connection as (node, receive, send, _, _, pull, push, confirm):
        while True:
            if (received := receive()) is None:
                time.sleep(1)
                continue
            envelope, tree = received
            run = envelope.metadata.run_id
            message = pull_and_inflate_object_from_tree(
                tree, partial(pull, run), partial(confirm, run), return_type=Message
            )
            stamp(message, envelope.metadata.message_id)
            reply = app(message, Context(run, node, node_config(folder), RecordDict(), {}))
            with no_object_id_recompute():
                stamp(reply, reply.object_id)
                wanted, session = send(reply, get_object_tree(reply), 0.0)
                objects = get_all_nested_objects(reply)
                push_objects(objects, partial(push, run, session), object_ids_to_push=wanted)


if __name__ == "__main__":
    main(SiteFolder(Path(sys.argv[1])))
