"""The one Flower ClientApp. It passes each request to its site, and the site's reply back."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable

from hepafed_client.adding import added_up
from hepafed_client.site.logs import log, public
from hepafed_client.site.site import Site
from hepafed_shared.protocol.flower import handover, messages


def _keeping_errors_here(message: Message, context: Context, call: ClientAppCallable) -> Message:
    """Flower would send an exception's text to the server, patient values and all."""
    try:
        return call(message, context)
    except Exception:
        log.exception("The node could not answer")
        public.error("The node could not answer. The cause is in the site's private log.")
        return Message(RecordDict(), reply_to=message)


app = ClientApp(mods=[_keeping_errors_here])


@app.query(messages.GREETING)
def introduce(message: Message, context: Context) -> Message:
    with _sites(context) as sites:
        return messages.introduction(list(sites), message)


@app.query()
def answer(message: Message, context: Context) -> Message:
    with _sites(context) as sites:
        names, asked = list(sites), messages.requests_in(message)
        replies = added_up((at, own, sites[names[at]].reply(own)) for at, own in asked.items())
    return messages.answering(replies, message)


def _sites(context: Context) -> AbstractContextManager[Mapping[str, Site]]:
    """The node's own word holds. The Simulation Runtime's nodes have none, so the run speaks."""
    config = context.node_config if handover.SITES in context.node_config else context.run_config
    return handover.opened(config[handover.SITES], context)
