"""A site's secret, and the keys and random generators that follow from it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import DTypeLike
from randomgen import AESCounter


def derive(secret: bytes, label: str, context: bytes = b"") -> bytes:
    """A 256-bit key for one purpose. No label holds a NUL, so label and context cannot blur."""
    return HKDF(SHA256(), 32, b"hepafed 1", label.encode() + b"\0" + context).derive(secret)


class Keystream:
    """AES-256 in counter mode, with a new nonce for each stretch. That is what GCM encrypts with,
    and OpenSSL runs GCM on wider instructions, over twice as fast. Its tag is never used."""

    MOST, SPARE = 2**19, 16
    """The bytes of the longest stretch, and of the room that a buffer needs after one."""
    _ZEROS = memoryview(bytes(MOST))

    def __init__(self, key: bytes) -> None:
        self._cipher, self._stretches = AESGCM(key), 0

    def write(self, buffer: memoryview) -> None:
        """Fills all but its spare bytes."""
        nonce, self._stretches = self._stretches.to_bytes(12), self._stretches + 1
        self._cipher.encrypt_into(nonce, self._ZEROS[: len(buffer) - self.SPARE], None, buffer)

    @classmethod
    def buffer(cls, count: int, dtype: DTypeLike) -> tuple[memoryview, np.ndarray]:
        """One to write into, and its stretch as so many values."""
        room = np.empty(count * np.dtype(dtype).itemsize + cls.SPARE, np.uint8).data
        return room, np.frombuffer(room, dtype, count)


@dataclass(frozen=True)
class SiteSecret:
    """32 random bytes that never leave the site."""

    value: bytes = field(repr=False)

    def __getstate__(self) -> dict[str, bytes]:
        """Without the key object, which cannot be pickled. Only a simulation's secrets ever are."""
        return {"value": self.value}

    @cached_property
    def mask_key(self) -> X25519PrivateKey:
        return X25519PrivateKey.from_private_bytes(derive(self.value, "mask key"))

    @property
    def public_mask_key(self) -> str:
        return self.mask_key.public_key().public_bytes_raw().hex()

    def generator(self, label: str, request_digest: bytes) -> np.random.Generator:
        """AES in counter mode, under a key of its own for each purpose and each request."""
        key = int.from_bytes(derive(self.value, label, request_digest)[:16])
        return np.random.Generator(AESCounter(key=key))
