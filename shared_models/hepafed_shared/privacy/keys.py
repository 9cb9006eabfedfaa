"""A site's secret, and the keys and random generators that follow from it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from randomgen import AESCounter


def derive(secret: bytes, label: str, context: bytes = b"") -> bytes:
    """A 256-bit key for one purpose. No label holds a NUL, so label and context cannot blur."""
    return HKDF(SHA256(), 32, b"hepafed 1", label.encode() + b"\0" + context).derive(secret)


def keystream(key: bytes) -> CipherContext:
    """AES-256-CTR from counter 2. That is what GCM encrypts with, and OpenSSL runs GCM on wider
    instructions, over twice as fast. The tag is never taken."""
    return Cipher(algorithms.AES256(key), modes.GCM(bytes(12))).encryptor()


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
