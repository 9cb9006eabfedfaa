"""Pairwise masks, which cancel in the sum and hide everything else.

Each pair of sites shares an X25519 secret. For a request, both expand it with AES-256-CTR under
a key that binds the request's digest; the site whose name sorts first adds the stream and the
other subtracts it, modulo the words' range. The digest covers the proposal (and so the run), the
sequence number, the set of sites, the words' width and every query with its weights, so the masks
of sites that were sent anything different do not cancel.

A site masks against a bounded number of others, so its work does not grow with the consortium.
"""

import json
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey

from hepafed_shared.arrays import Words
from hepafed_shared.privacy.keys import Keystream, SiteSecret, derive
from hepafed_shared.study.proposal import Member

COLLUDERS = 31
"""Whatever the study says, the masks hold against so many sites on the coordinator's side."""


def peers(site: str, sites: Iterable[str], colluders: int) -> list[str]:
    """The sites stand in a ring by name, and each takes the r nearest on either side.

    That is Harary's graph. It stays connected when any 2r − 1 sites are taken out, so those sites'
    keys uncover no more than the sum of all the others' answers.
    """
    ring, reach = sorted(sites), max(colluders, COLLUDERS) // 2 + 1
    at = ring.index(site)
    others = ring[at + 1 :] + ring[:at]
    return others if len(others) <= 2 * reach else others[:reach] + others[-reach:]


class Masker:
    def __init__(
        self, site: str, secret: SiteSecret, roster: Sequence[Member], colluders: int
    ) -> None:
        self._site, self._secret, self._colluders = site, secret, colluders
        self._keys = {member.name: member.mask_key for member in roster}
        self._shared = cache(self._pair_secret)

    def _pair_secret(self, peer: str) -> bytes:
        """Bound to both names, so that one key listed twice cannot make a site's masks cancel."""
        key = X25519PublicKey.from_public_bytes(bytes.fromhex(self._keys[peer]))
        names = json.dumps(sorted([self._site, peer])).encode()
        return derive(self._secret.mask_key.exchange(key), "pair", names)

    def mask(self, words: Words, sites: Iterable[str], request_digest: bytes) -> None:
        """Masks `words` in place against the site's `peers` among `sites`."""
        streams = [
            (
                np.add if self._site < peer else np.subtract,
                Keystream(derive(self._shared(peer), "mask", request_digest)),
            )
            for peer in peers(self._site, sites, self._colluders)
        ]
        most = Keystream.MOST // words.itemsize  # A block at a time stays in the processor's cache.
        for block in (words[start : start + most] for start in range(0, len(words), most)):
            buffer, mask = Keystream.buffer(len(block), words.dtype)
            for apply, stream in streams:
                stream.write(buffer)
                apply(block, mask, out=block)
