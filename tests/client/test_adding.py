import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hepafed_client.adding import added_up
from hepafed_shared.protocol.wire import Code, Reply, request_bytes

WIDTHS = (16, 32, 64, 16)
REQUESTS = [request_bytes("0" * 64, n, ("a",), [], bits=bits) for n, bits in enumerate(WIDTHS)]


@given(st.lists(st.sets(st.integers(0, 3), min_size=1), min_size=1), st.integers(0, 99))
def test_a_node_sends_one_vector_for_each_request_and_it_is_its_sites_sum(asked, seed):
    random, replies = np.random.default_rng(seed), []
    expected = {number: np.zeros(3, object) for own in asked for number in own}
    for place, own in enumerate(asked):
        words = [
            np.frombuffer(random.bytes(3 * WIDTHS[n] // 8), f"<u{WIDTHS[n] // 8}") for n in own
        ]
        for number, each in zip(own, words, strict=True):
            expected[number] = (expected[number] + each.astype(object)) % 2 ** WIDTHS[number]
        reply = Reply(Code.OK, tuple(each.tobytes() for each in words))
        replies.append((place, [REQUESTS[number] for number in own], reply))
    sent = added_up([(-1, [b"unreadable"], Reply(Code.MALFORMED)), *replies])
    assert sent[-1] == Reply(Code.MALFORMED)
    found = [
        (number, np.frombuffer(vector, f"<u{WIDTHS[number] // 8}").tolist())
        for place, own in enumerate(asked)
        for number, vector in zip(own, sent[place].vectors, strict=True)
        if vector is not None
    ]
    assert sorted(found) == sorted((number, own.tolist()) for number, own in expected.items())
