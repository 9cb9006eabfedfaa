"""Pairwise masks, which cancel in the sum and hide everything else.

Each pair of sites shares an X25519 secret. For a request, both expand it with AES-256-CTR under
a key that binds the request's digest; the site whose name sorts first adds the stream and the
other subtracts it, modulo the words' range. The digest covers the proposal (and so the run), the
sequence number, the set of sites, the words' width and every query with its weights, so the masks
of sites that were sent anything different do not cancel.
"""

import json
from collections.abc import Iterable, Sequence

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey

from hepafed_shared.arrays import Words
from hepafed_shared.privacy.keys import SiteSecret, derive, keystream
from hepafed_shared.study.proposal import Member

_BLOCK = 2**18
"""The most bytes masked at a time, so that they stay in the processor's cache."""
_ZEROS = memoryview(bytes(_BLOCK))


def _pair_secret(site: str, secret: SiteSecret, peer: Member) -> bytes:
    """Bound to both names, so that one key listed twice cannot make a site's masks cancel."""
    shared = secret.mask_key.exchange(
        X25519PublicKey.from_public_bytes(bytes.fromhex(peer.mask_key))
    )
    return derive(shared, "pair", json.dumps(sorted([site, peer.name])).encode())


class Masker:
    def __init__(self, site: str, secret: SiteSecret, roster: Sequence[Member]) -> None:
        self._site = site
        self._shared = {
            member.name: _pair_secret(site, secret, member)
            for member in roster
            if member.name != site
        }

    def mask(self, words: Words, sites: Iterable[str], request_digest: bytes) -> None:
        """Masks `words` in place against each of the other `sites`."""
        streams = [
            (
                np.add if self._site < peer else np.subtract,
                keystream(derive(self._shared[peer], "mask", request_digest)),
            )
            for peer in sites
            if peer != self._site
        ]
        buffer = np.empty(min(_BLOCK, words.nbytes) + 16, np.uint8).data
        for block in np.array_split(words, words.nbytes // _BLOCK + 1):
            mask, zeros = np.frombuffer(buffer, words.dtype, len(block)), _ZEROS[: block.nbytes]
            for apply, stream in streams:
                stream.update_into(zeros, buffer)
                apply(block, mask, out=block)
