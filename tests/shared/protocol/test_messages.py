import os

import pytest
from flwr.app import ConfigRecord, Error, Message, MetricRecord, RecordDict
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from hypothesis import given
from hypothesis import strategies as st

from hepafed_shared.protocol.flower import messages
from hepafed_shared.protocol.flower.identity import own_run
from hepafed_shared.protocol.wire import Code, Reply
from tests.support.simulation import run_python

own_run({})


def over_the_wire(message):
    objects = {id_: each.deflate() for id_, each in get_all_nested_objects(message).items()}
    return inflate_object_from_contents(message.object_id, objects)


@given(
    st.lists(st.binary(), min_size=1),
    st.sampled_from(Code),
    st.lists(st.none() | st.binary()).map(tuple),
)
def test_requests_and_replies_survive_flowers_serialization(requests, code, vectors):
    asking = over_the_wire(messages.asking({3: requests}, node=7))
    assert messages.requests_in(asking) == {3: requests}
    answering = over_the_wire(messages.answering({3: Reply(code, vectors)}, asking))
    assert messages.reply_in(answering, 3) == Reply(code, vectors)


def test_hospitals_that_are_asked_the_same_share_two_objects():
    sent = [messages.asking({0: [b"weights", b"more"]}, node) for node in range(30)]
    assert len({id_ for message in sent for id_ in get_all_nested_objects(message)}) == 30 + 2


@pytest.mark.parametrize(
    "body",
    [
        Error(2, "bilirubin 412 of Jane Roe"),
        RecordDict(),
        RecordDict({"0": MetricRecord({"code": 1})}),
        RecordDict({"0": ConfigRecord({"code": "Jane Roe", "vectors": [b""]})}),
        RecordDict({"0": ConfigRecord({"code": ["ok"], "vectors": [b""]})}),
        RecordDict({"0": ConfigRecord({"code": "ok", "vectors": "Jane Roe"})}),
    ],
)
def test_anything_else_is_a_bare_failure(body):
    message = Message(body, reply_to=messages.asking({0: [b""]}, node=7))
    assert messages.reply_in(message, 0) == Reply(Code.FAILED)
    assert messages.names_in(message) == []


@pytest.mark.slow
def test_telemetry_goes_off_even_if_flower_was_imported_first():
    code = """if True:
        import os
        from flwr.supercore import telemetry
        before = telemetry.FLWR_TELEMETRY_ENABLED
        import hepafed_shared.protocol.flower
        print(before, telemetry.FLWR_TELEMETRY_ENABLED, os.environ["FLWR_DISABLE_UPDATE_CHECK"])"""
    plain = {key: value for key, value in os.environ.items() if not key.startswith("FLWR_")}
    assert run_python(code, env=plain).stdout.split() == ["1", "0", "1"]
