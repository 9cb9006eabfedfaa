"""What a coordinator can work out from the sums behind the baseline tables, by any combination."""

import numpy as np
import pytest
from scipy.linalg import orth

from tests.support.awkward import awkward_study, awkward_table
from tests.support.clinical import sites_of
from tests.support.terms import Terms, recorded


def terms_of(table, **sections):
    study = awkward_study(**{"comparison": {"adjust_for": []}} | sections)
    sites = sites_of(study, table)
    plan, seen = recorded(study, sites)
    asks = [ask for ask, _ in seen if ".analyses.patients." in type(ask.query).__module__]
    return Terms(plan, asks, sites)


def words_of(terms):
    """A row for each word that anyone is in, and the patients' ids."""
    words = np.vstack([terms.of(number) for number in range(len(terms.asks))])
    return words[words.any(axis=1)], [terms.sites[site].ids[i] for site, i in terms.patients]


@pytest.fixture(scope="module")
def faults():
    return terms_of(awkward_table(size=90, treated=0.05), validation={"held_out": []}).faults()


@pytest.mark.parametrize("who", ["unknown arm", "odd dose", "rare", "patient"])
def test_no_word_or_difference_of_two_describes(faults, who):
    """The last are the few who had the novel drug at high risk."""
    assert not [fault for fault in faults if who in fault]


@pytest.mark.parametrize("modelled", [None, "usual"])
def test_the_cohorts_less_the_arms_are_no_one_patient(modelled):
    table = awkward_table(size=100)
    table.loc[table.index > 30, "marker"] = np.nan
    training = {"include": modelled and {"column": "drug", "values": [modelled], "others": [""]}}
    words, ids = words_of(terms_of(table, training=training, validation={"held_out": []}))
    values = words[(words != words.round()).any(axis=1)]
    assert len(values) >= 4
    # A patient whom some combination of the words isolates has a leverage of 1.
    leverage = (orth(values.T, 1e-9) ** 2).sum(axis=1)
    assert leverage.max() < 1 - 1e-6, ids[leverage.argmax()]


@pytest.mark.parametrize("internal_share", [0.0, 0.2])
@pytest.mark.parametrize(("column", "rare"), [("cause", "fluke"), ("sex", "M"), ("rash", 1)])
def test_all_sites_less_the_training_sites_is_not_what_a_site_withheld(
    column, rare, internal_share
):
    table = awkward_table(size=120).assign(
        cause="viral", sex="F", rash=0, drug=["usual", "novel", "novel"] * 40
    )
    has = ((table.site != "0") & (table.index % 8 > 3)) | table.index.isin([0, 4])
    table.loc[has, column] = rare
    words, ids = words_of(terms_of(table, validation={"internal_share": internal_share}))
    has, held_out = (np.isin(ids, table.id[own]) for own in (has, table.site == "0"))
    counts = words[~words[:, ~has].any(axis=1) & np.isin(words, [0, 1]).all(axis=1)]
    counts = counts[counts.sum(axis=1) > 2]  # A bin of a histogram may hold one of them by chance.
    assert len(counts)
    basis, withheld = orth(counts.T), 1.0 * (has & held_out)
    assert not np.allclose(basis @ (basis.T @ withheld), withheld)
