"""Works out which patients each word of a study's sums depends on.

A sum is a total of one term for each patient, so a site of one patient answers with that patient's
term. A word *rests on* the patients whose term is not zero. These are faults:

- a word, or the difference of two, that rests on fewer than `min_cell` patients and carries their
  values, which shows in that it moves when their numbers and times are nudged. Two
  words that cancel for many patients, as a Cox model's gradient and curvature do for all but the
  events, are also added up, and that total is taken as a word;
- a combination of a few words over one group, such as a level's products with a spline's terms,
  that rests on one patient and carries their values;
- counts of a baseline variable within a stratum that small, which shows when the `TRACER` flips;
- a small count at one of one or two held-out sites, left over when the training sites' are taken
  from a count over all sites. `subtraction` looks for their outcomes in any combination of words.

Other counts may be small. So may a word whose `blur` is as large as any patient's term.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np

from hepafed_server.programs.study import study_program
from hepafed_server.transport.federation import Federation
from hepafed_server.transport.journal import Journal
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.protocol.query import RandomSource, Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.columns import Number
from hepafed_shared.study.settings import FEWEST_SITES
from hepafed_simulation.consortium import Consortium
from tests.support.combining import cancelling, isolated, near_pairs, near_totals
from tests.support.direct import DirectLink
from tests.support.subtraction import held_out_outcomes

TRACER = "tracer"
"""A category of two common levels that is no input, so flipping it changes no patient's group."""
LARGEST_COUNT = 32
"""A whole term up to this is a count: a weight may be rounded at random to a few patients."""


def recorded(study, sites, given=None):
    """Runs the whole study. Returns its plan, and each of its asks with the sum that came back."""
    consortium = Consortium.of(study, sites, given=given)
    proposal, seen = consortium.proposal, []
    plan = plan_of(proposal.study, proposal.roles)

    def watched(program):
        sums = None
        while True:
            try:
                asks = program.send(sums)
            except StopIteration:
                return
            sums = yield asks
            seen.extend(zip(asks, sums, strict=True))

    federation = Federation(proposal.fingerprint, plan, DirectLink(consortium), Journal(None, ""))
    federation.run(watched(study_program(plan, given)))
    return plan, seen


@dataclass(frozen=True)
class Word:
    ask: int
    index: tuple[int, ...]
    """Its place in the answer, or those of the two that it adds up."""
    traced: bool = False
    """Its terms are how far flipping the tracer moves it."""
    noise: float = 0.0
    """The deviation of its blur."""


def _nudged(study, patients):
    values = patients.values.copy()
    for name, variable in study.columns.items():
        if isinstance(variable, Number):
            values[name] += (values[name] - variable.range[0]) * 1e-3
    return replace(patients, values=values, times=patients.times * (1 - 1e-3))


def _shortened(study, patients):
    """A Cox regression reads only the order of the times, which a nudge leaves as it is."""
    return replace(patients, times=patients.times * 0.7)


def _traced(level):
    return lambda _, patients: replace(patients, values=patients.values.assign(**{TRACER: level}))


def _flipped(study, patients):
    return _traced(1 - patients.values[TRACER])(study, patients)


def _whole(terms):
    return ((terms == terms.round()) & (np.abs(terms) <= LARGEST_COUNT)).all(axis=-1)


class Terms:
    """Each patient's term in each word of the asks. Patients need ids, which fix their cohort."""

    def __init__(self, plan, asks, sites):
        self.plan, self.study, self.asks, self.sites = plan, plan.study, asks, sites
        self.patients = [(site, i) for site, own in sites.items() for i in range(len(own))]
        self.site_of = np.array([site for site, _ in self.patients])
        self.least = plan.study.privacy.min_cell
        self.rows, self.term = cache(self._rows), cache(self._term)
        self._traces = [_traced(0.0), _traced(1.0)]

    def faults(self):
        """One line for each kind of fault in each release, with an example."""
        found = {}
        words, table = self._table()
        support = np.count_nonzero(table, axis=1)
        alike = (table == table.max(axis=1, keepdims=True)).sum(axis=1) == support
        counts = _whole(table) | (alike & (support >= self.least))
        counts &= np.array([not word.traced for word in words], bool)
        small = np.flatnonzero((support < self.least) & ~counts)
        for row in small[np.argsort(-np.abs(table[small]).max(axis=1, initial=0))]:
            key = self._name(words[row]), words[row].traced, words[row].noise > 0
            if key not in found and self._tells(table[row], (words[row], 1.0)):
                what = "counts the levels of" if key[1] else "carries the values of"
                found[key] = f"{self._place(words[row])} {what} {self._who(table[row])}"
        large = np.flatnonzero(support >= self.least)
        for first, second, factor, rest in near_pairs(table[large], counts[large], self.least):
            one, other = words[large[first]], words[large[second]]
            key = *sorted(map(self._name, (one, other))), one.noise + other.noise > 0
            if key in found or one.traced != other.traced:
                continue
            noise = np.hypot(one.noise, factor * other.noise)
            if noise < np.abs(rest).max() and self._tells(rest, (one, 1.0), (other, -factor)):
                found[key] = (
                    f"{self._place(one)} less {factor:.3g} x {self._place(other)} "
                    f"describes {self._who(rest)}"
                )
        totals = [row for row, word in enumerate(words) if len(word.index) > 1]
        for one, other, rest in near_totals(table, totals, self.least):
            if self._tells(rest, (words[one], 1.0)) or self._tells(rest, (words[other], 1.0)):
                found.setdefault(
                    (self._name(words[one]), self._name(words[other]), "totals"),
                    f"{self._place(words[one])} and {self._place(words[other])} total one value, "
                    f"but for {self._who(rest)}",
                )
        for rows, patient in isolated(words, table, counts, self.least):
            word, own = words[rows[0]], [list(words[row].index) for row in rows]
            if (key := (self._name(word), "isolates")) not in found:
                # A coordinator knows the combination only if it holds for other values too.
                nudged = self.of(word.ask, _nudged)
                factors = np.linalg.lstsq(table[rows].T, patient, rcond=1e-9)[0]
                moved = np.abs(factors @ [nudged[at].sum(axis=0) for at in own] - patient)
                # One that does not move with the patient's values is a count, which may be 1.
                if (moved * (1 - patient)).max() < 1e-6 < moved @ patient:
                    found[key] = f"{self._place(word)} and others isolate {self._who(patient)}"
        for row, who in self._held_out_counts(words, table, counts):
            found.setdefault(
                (self._name(words[row]), None),
                f"{self._name(words[row])} word {words[row].index}, less the training sites' "
                f"counts, is a held-out site's count of {self._who(who)}",
            )
        return sorted([*found.values(), *held_out_outcomes(self)])

    def of(self, number, change=None):
        """A row for each word of one ask, and a column for each patient."""
        ask, everyone = self.asks[number], range(len(self.patients))
        table = np.column_stack([self._term(number, i, change) for i in everyone])
        alone = len(ask.sites) < FEWEST_SITES
        for site in ask.sites:
            if alone or (site in self.plan.roles.held_out and isinstance(ask.query, Statistic)):
                self._as_sent(ask.query.alone if alone else ask.query.tally, site, table, change)
        return table

    def _as_sent(self, answer_of, site, table, change):
        """What the site withholds rests on no one. What it reshapes is a count if it is whole,
        and otherwise rests on each patient without whom it would differ."""

        def sent(who):
            answer = answer_of(self.rows(site, who, change))
            return np.zeros(len(table)) if answer is None else answer

        columns = np.flatnonzero(self.site_of == site)
        everyone = tuple(range(len(columns)))
        answer = sent(everyone)
        reshaped = ~np.isclose(answer, table[:, columns].sum(axis=1), 1e-5, 1e-7)
        table[np.ix_(reshaped, columns)] = 0
        if (reshaped := reshaped & (answer != answer.round())).any():
            for i, column in enumerate(columns):
                without = sent(everyone[:i] + everyone[i + 1 :])
                table[reshaped, column] = (answer - without)[reshaped]

    def _table(self):
        words, tables = [], []
        for number, ask in enumerate(self.asks):
            table = self.of(number)
            table[np.abs(table) < self.plan.encoding(ask).step] = 0  # Rounding loses these.
            noise = np.broadcast_to(self.blur(ask, table), len(table))
            clear = noise < np.abs(table).max(axis=1) * (1 - 1e-9)
            parts = [(table, False)]
            if isinstance(ask.query, Statistic) and self.differs(number, self._traces):
                moved = np.abs(self.of(number, _flipped) - table)
                parts.append((moved * (_whole(moved) & _whole(table))[:, None], True))
            for part, traced in parts:
                kept = np.flatnonzero(clear & part.any(axis=1))
                kept = kept[np.unique(part[kept], axis=0, return_index=True)[1]]
                words += [Word(number, (int(index),), traced, noise[index]) for index in kept]
                tables.append(part[kept])
            for pair in cancelling(table * ((noise == 0) & ~_whole(table))[:, None], self.least):
                total = table[list(pair)].sum(axis=0)
                words.append(Word(number, pair))
                tables.append(total * (np.abs(total) > 1e-9 * np.abs(table[pair[0]])))
        return words, np.vstack(tables)

    def blur(self, ask, table):
        """Each site adds its part of a deviation that may follow from its own answer."""
        if len(ask.sites) < FEWEST_SITES:
            return 0.0  # A site that answers alone adds none.
        answers = (table[:, self.site_of == site].sum(axis=1) for site in ask.sites)
        each = [ask.query.blur(self.study, answer) for answer in answers]
        if any(own is None for own in each):
            return 0.0
        lanes = self.plan.encoding(ask).lanes
        return np.r_[np.sqrt(np.mean(np.square(each), 0)), lanes.limits if lanes else []]

    def _site(self, site, change):
        return self.rows(site, tuple(range(len(self.sites[site]))), change)

    def differs(self, number, changes):
        """Whether any site's answer tells these changes of its patients apart."""
        ask = self.asks[number]
        return any(
            np.ptp([_answer(ask.query, self._site(site, own), 0) for own in changes], axis=0).any()
            for site in ask.sites
        )

    def _tells(self, terms, *parts):
        """Whether a combination of words, which has these terms, carries its patients' values."""
        if parts[0][0].traced:
            return True
        for patient, change in product(np.flatnonzero(terms), [_nudged, _shortened]):
            before, after = (
                np.array([self.term(w.ask, patient, own)[list(w.index)].sum() for w, _ in parts])
                for own in (None, change)
            )
            # It crossed into no other bin. Two words that cancel leave a rounding error.
            stayed = ((abs(before) < 1e-12) == (abs(after) < 1e-12)).all()
            moved = (after - before) @ [factor for _, factor in parts]
            if stayed and abs(moved) > 1e-6 * np.abs(before).max():
                return True
        return False

    def _held_out_counts(self, words, table, counts):
        held_out = self.plan.roles.held_out
        if len(held_out) >= FEWEST_SITES:
            return
        apart = np.isin(self.site_of, held_out)
        internal = np.array(
            [self.rows(site, (i,), None).mask("internal")[0] for site, i in self.patients]
        )
        mixed = np.array(
            [bool(set(self.asks[word.ask].sites) & set(held_out)) for word in words], bool
        )
        kinds = [type(self.asks[word.ask].query) for word in words]
        known = defaultdict(set)
        for row in np.flatnonzero(counts & ~mixed):
            known[(table[row] != 0).tobytes()].add(kinds[row])

        def told(who, kind):
            """A handful of patients could be a word's of another kind by chance."""
            by = known.get(who.tobytes(), ())
            return bool(by) and (who.sum() >= self.least or kind in by)

        for row in np.flatnonzero(counts & mixed):
            who = table[row] != 0
            rest = who & ~apart
            parts = [rest & ~internal, *[rest & internal] * bool(internal.any())]
            left = all(told(own, kinds[row]) for own in parts)
            left = left or (parts[-1].any() and told(rest, kinds[row]))
            if left and parts[0].sum() >= self.least and 0 < (who & apart).sum() < self.least:
                yield row, 1.0 * (who & apart)

    def _rows(self, site, who, change):
        patients = self.sites[site].take(np.array(who, int))
        patients = change(self.study, patients) if change else patients
        return Rows(self.study, patients, held_out=site in self.plan.roles.held_out)

    def _term(self, number, patient, change):
        """Each patient is sampled, and dropped out, on a draw of their own."""
        ask, (site, index) = self.asks[number], self.patients[patient]
        if site not in ask.sites:
            return np.zeros(ask.query.size(self.study))
        term = _answer(ask.query, self.rows(site, (index,), change), (number, patient))
        if lanes := self.plan.encoding(ask).lanes:
            term[-lanes.size :] = term[-lanes.size :].clip(-lanes.limits, lanes.limits)
        return term

    def _name(self, word):
        ask = self.asks[word.ask]
        return f"{type(ask.query).__name__} ({ask.release})"

    def _place(self, word):
        return f"{self._name(word)} ask {word.ask} word {word.index} (noise {word.noise:.2g})"

    def _who(self, terms):
        patients = ((self.patients[i], terms[i]) for i in np.flatnonzero(terms))
        return ", ".join(f"{self.sites[site].ids[i]} ({term:.2g})" for (site, i), term in patients)


def _answer(query, rows, seed):
    source = RandomSource(np.random.default_rng(seed), lambda values: values, timed=False)
    return np.array(query.answer(rows, source), float)
