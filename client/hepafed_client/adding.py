"""A node of several simulated sites adds up their masked answers, and so sends only one."""

from collections.abc import Iterable, Sequence

import numpy as np

from hepafed_client.site.vetting import read
from hepafed_shared.protocol import fixed_point
from hepafed_shared.protocol.wire import Code, Reply


def added_up(replies: Iterable[tuple[int, Sequence[bytes], Reply]]) -> dict[int, Reply]:
    """From each site's place, message and reply. The first site that answers a request carries
    the total, so no more is held than one vector for each request."""
    codes: dict[int, Code] = {}
    carried: dict[int, list[bytes | None]] = {}
    totals: dict[bytes, bytes] = {}
    for place, message, reply in replies:
        codes[place], carried[place] = reply.code, []
        received = read(tuple(message)) if reply.code == Code.OK else ()
        for each, vector in zip(received, reply.vectors, strict=True):
            assert vector is not None
            carried[place].append(None if each.digest in totals else each.digest)
            if earlier := totals.get(each.digest):
                word = fixed_point.word(each.request.bits)
                vector = (np.frombuffer(earlier, word) + np.frombuffer(vector, word)).tobytes()
            totals[each.digest] = vector
    return {
        place: Reply(code, tuple(digest and totals[digest] for digest in carried[place]))
        for place, code in codes.items()
    }
