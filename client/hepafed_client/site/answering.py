"""From an approved request to the vector that leaves: compute, noise, round and mask."""

import numpy as np

from hepafed_shared.arrays import Floats, Words, one_thread
from hepafed_shared.privacy.keys import SiteSecret, derive
from hepafed_shared.privacy.masks import Masker
from hepafed_shared.privacy.noise import Noise
from hepafed_shared.protocol import fixed_point
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Ask
from hepafed_shared.protocol.query import RandomSource, Statistic
from hepafed_shared.protocol.rows import Rows


class Answerer:
    """One site's side of one approved study. The same request always gives the same bytes."""

    def __init__(
        self, plan: Plan, rows: Rows, secret: SiteSecret, masker: Masker, *, timed: bool
    ) -> None:
        self.plan, self.rows, self._secret, self._masker = plan, rows, secret, masker
        self._timed = timed

    def vector(self, asks: list[Ask], bits: fixed_point.Bits, request_digest: bytes) -> bytes:
        """The masked answers to one request's `asks`, in words of so many bits."""
        with one_thread():
            parts = [
                self._words(ask, bits, request_digest + index.to_bytes(4))
                for index, ask in enumerate(asks)
            ]
        words = np.concatenate(parts, dtype=fixed_point.word(bits))
        self._masker.mask(words, asks[0].sites, request_digest)
        return words.tobytes()

    def _words(self, ask: Ask, bits: fixed_point.Bits, context: bytes) -> Words:
        encoding = self.plan.encoding(ask, bits)
        noise = Noise(derive(self._secret.value, "noise", context))
        noises_itself = encoding.site_noise and self.plan.releases[ask.release].local_steps > 1

        def noised(values: Floats) -> Floats:
            return (
                values + noise.draw(len(values), encoding.site_noise) if noises_itself else values
            )

        if isinstance(ask.query, Statistic) and not encoding.alone:
            values = ask.query.tally(self.rows)
        elif not encoding.alone:
            source = RandomSource(self._secret.generator("sampling", context), noised, self._timed)
            values = ask.query.answer(self.rows, source)
        elif (cells := ask.query.alone(self.rows)) is not None:
            values = np.append(cells, 0)
        else:
            values = np.append(np.zeros(encoding.size), 1)
        if values.shape != (encoding.size + encoding.alone,):
            raise ValueError("the answer does not have the query's declared size")

        lanes, sites = encoding.lanes, len(ask.sites)
        values, limited = np.split(values, [len(values) - (lanes.size if lanes else 0)])
        if self.plan.blurs(sites) and (blur := ask.query.blur(self.plan.study, values)) is not None:
            values = values + blur * noise.draw(len(values), self.plan.part_of_noise(sites))
        if noises_itself:
            # Steps that diverge must not turn into an error, which would tell of them for free.
            limit = fixed_point.SITE_LIMIT * encoding.step
            values = np.nan_to_num(values).clip(-limit, limit)
        due = 0 if noises_itself else encoding.site_noise / encoding.step
        drawn = noise.draw(len(values), due) if due else None
        words = fixed_point.encode(values, encoding.step, drawn, encoding.stride)
        return np.r_[words, lanes.encode(limited, noise)] if lanes else words
