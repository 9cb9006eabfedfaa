from contextlib import nullcontext

from flwr.app import Context, RecordDict

from hepafed_client.app import app
from hepafed_shared.protocol.flower import handover, messages
from hepafed_shared.protocol.flower.identity import own_run
from hepafed_shared.protocol.wire import Code, Reply

own_run({})


class Failing:
    def reply(self, message):
        raise ValueError("bilirubin 412")


def named_in_the_config(context):
    return nullcontext({context.node_config["name"]: Failing()})


def node(node_config, run_config):
    return Context(1, 7, node_config, RecordDict(), run_config)


def test_an_exceptions_text_stays_in_the_nodes_log(caplog):
    with handover.offered({"a": Failing()}) as sites:
        reply = app(messages.asking({0: [b""]}, 7), node({handover.SITES: sites}, {}))
    assert not reply.has_error()
    assert not reply.content
    assert messages.reply_in(reply, 0) == Reply(Code.FAILED)
    assert "bilirubin 412" in caplog.text


def test_the_run_cannot_replace_a_nodes_own_sites():
    own = {handover.SITES: f"{__name__}:named_in_the_config", "name": "own"}
    with handover.offered({"the server's": Failing()}) as sites:
        run = {handover.SITES: sites}
        assert messages.names_in(app(messages.greeting(7), node(own, run))) == ["own"]
        assert messages.names_in(app(messages.greeting(7), node({}, run))) == ["the server's"]
