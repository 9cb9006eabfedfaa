import hashlib

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from scipy import sparse, stats
from scipy.sparse.csgraph import maximum_flow

from hepafed_shared.privacy.keys import Keystream, SiteSecret
from hepafed_shared.privacy.masks import Masker, peers
from hepafed_shared.protocol import fixed_point
from hepafed_shared.protocol.patients import MOST_PATIENTS
from hepafed_shared.study.proposal import Member

DIGEST = hashlib.sha256(b"a request").digest()


def maskers(count, colluders=1):
    secrets = {f"site {index}": SiteSecret(index.to_bytes(32)) for index in range(count)}
    roster = [Member(name=name, mask_key=own.public_mask_key) for name, own in secrets.items()]
    return {name: Masker(name, own, roster, colluders) for name, own in secrets.items()}


@pytest.mark.parametrize("bits", [16, 32, 64])
@pytest.mark.parametrize(
    ("sites", "length"), [(3, 140_001), (3, 2**16), (11, 1), (30, 500), (300, 20)]
)
def test_the_masked_sum_is_exactly_the_plain_sum(sites, length, bits):
    most, word = 2 ** (bits - 12), fixed_point.word(bits)
    plain = np.random.default_rng(sites).integers(-most, most, (sites, length))
    masked, everyone = plain.astype(word), maskers(sites)
    for words, masker in zip(masked, everyone.values(), strict=True):
        masker.mask(words, everyone, DIGEST)
    unchanged = int((masked == plain.astype(word)).sum())
    assert unchanged <= stats.binom.isf(1e-3, masked.size, 2.0**-bits)
    total = fixed_point.widened(masked.sum(0, word)).view(np.int64)
    assert total.tolist() == [sum(column) for column in plain.T.tolist()]


@pytest.mark.parametrize("colluders", [1, 40])
def test_masks_cancel_among_any_part_of_the_roster(colluders):
    everyone, random = maskers(70, colluders), np.random.default_rng(colluders)
    for size in (3, 33, 34, 43, 44, 69):
        present = random.permutation(list(everyone))[:size].tolist()
        masked = np.zeros((size, 5), np.uint64)
        for words, name in zip(masked, present, strict=True):
            everyone[name].mask(words, present, DIGEST)
        assert masked.all()
        assert not masked.sum(0).any()


@pytest.mark.parametrize(
    ("sites", "colluders", "expected"),
    [(33, 1, 32), (34, 1, 32), (100, 31, 32), (100, 32, 34), (90, 50, 52), (40, 50, 39)],
)
def test_no_allowed_group_of_colluders_splits_the_other_sites(sites, colluders, expected):
    """By Menger's theorem, it takes as many sites to part two as there are separate paths."""
    names = [f"{index:03}" for index in range(sites)]
    linked = np.array([np.isin(names, peers(name, names, colluders)) for name in names])
    assert (linked == linked.T).all()
    assert set(linked.sum(1)) == {expected}
    # Each site is an entrance and an exit, with room for one path between them.
    network = sparse.csr_array(
        np.block([[0 * linked, np.eye(sites)], [linked, 0 * linked]]), dtype=np.int32
    )
    for other in range(1, sites):
        paths = maximum_flow(network, sites, other).flow_value
        assert paths == expected >= min(sites - 1, max(31, colluders) + 1)


def test_a_masked_answer_looks_uniform_and_another_request_has_another_mask():
    everyone = maskers(3)
    first, second = np.zeros((2, 40_000), np.uint64)
    everyone["site 1"].mask(first, everyone, DIGEST)
    everyone["site 1"].mask(second, everyone, DIGEST[::-1])
    assert stats.chisquare(np.bincount(first.view(np.uint8))).pvalue > 1e-3
    assert len(np.unique([first, second])) == 80_000


def test_the_stream_is_aes_256_in_counter_mode():
    stream, (buffer, stretch) = Keystream(DIGEST), Keystream.buffer(100_001, np.uint8)
    for nonce in range(3):
        stream.write(buffer)
        counter = Cipher(algorithms.AES256(DIGEST), modes.CTR((2**32 * nonce + 2).to_bytes(16)))
        assert stretch.tobytes() == counter.encryptor().update(bytes(100_001))


def test_a_key_that_the_roster_lists_twice_does_not_cancel_a_sites_masks():
    own, other = SiteSecret(bytes(32)), SiteSecret(DIGEST)
    roster = [Member(name=name, mask_key=other.public_mask_key) for name in "ac"]
    Masker("b", own, roster, 1).mask(words := np.zeros(10, np.uint64), "abc", DIGEST)
    assert words.all()


@pytest.mark.parametrize("sensitivity", [0.3, 1.0, 7.5, 4096.0])
def test_the_most_sites_with_the_most_patients_do_not_wrap(sensitivity):
    step, largest = fixed_point.exact_step(sensitivity), MOST_PATIENTS * sensitivity
    words = fixed_point.encode(np.array([largest, -largest, 3.0]), step)
    total = fixed_point.decode(np.tile(words, (1000, 1)).sum(0), step)
    np.testing.assert_allclose(total[:2], [1000 * largest, -1000 * largest], rtol=1e-12)
    assert total[2] == 3000


@pytest.mark.parametrize("value", [1e30, -1e30, np.inf, np.nan])
def test_a_value_that_does_not_fit_is_an_error(value):
    with pytest.raises(fixed_point.DoesNotFitError):
        fixed_point.encode(np.array([0.0, value]), fixed_point.exact_step(np.inf))
