"""One consortium of real daemons runs each kind of study in turn."""

import json
import re
from collections import Counter

import pandas as pd
import pytest
import statsmodels.formula.api as smf
from opacus.accountants import PRVAccountant
from sklearn.metrics import roc_auc_score

from hepafed import load_model
from hepafed_shared.protocol.consortium.documents import read_proposal
from tests.support.processes import hepafed, until

pytestmark = pytest.mark.slow

TRAINING = ["--site", "a", "--site", "b", "--site", "c"]


def opacus_epsilon(entries):
    """Of every noised answer in these entries of an audit log."""
    steps = Counter()
    for entry in (entry for entry in entries if entry["event"] == "charged"):
        for _, multiplier, rate, times in entry["queries"]:
            steps[multiplier, rate] += times
    accountant = PRVAccountant()
    accountant.history = [(*mechanism, times) for mechanism, times in steps.items()]
    return accountant.get_epsilon(1e-5) if steps else 0.0


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Optimal order")
def test_a_count_a_regression_a_model_and_a_validation_add_up_in_each_ledger(live, study):
    rows = pd.concat(pd.read_csv(path).assign(site=name) for name, path in live.exports.items())
    rows, proposals, results = rows[rows.site.isin(list("abcd"))], {}, {}

    def run(name, *options, **sections):
        proposals[name] = live.propose(study(name=name, **sections), *options)
        hepafed(*live.run_arguments(proposals[name]))
        results[name] = json.loads((proposals[name].with_suffix("") / "results.json").read_bytes())
        return results[name]

    counted = run("count", model={"kind": "none"}, privacy={"epsilon": 5.0})
    assert counted["cohorts"]["eligible"]["patients"] == pytest.approx(len(rows), abs=40)

    regressions = {"main": {"outcome": "death", "covariates": ["age", "sex"]}}
    fitted = run("regression", model={"kind": "none"}, regressions=regressions)
    age = fitted["regressions"]["main"]["terms"]["age"]
    pooled = smf.logit("died ~ age + sex", rows).fit(disp=False)
    assert [age["estimate"], age["se"]] == pytest.approx([pooled.params.age, pooled.bse.age], 1e-3)

    run("model", *TRAINING, privacy={"epsilon": 8.0})
    model = load_model(folder := proposals["model"].with_suffix(""))
    path = live.propose(study(name="validation"), "--model", folder, "--site", "d", approvers=[])
    shown = " ".join(hepafed("site", "approve", live.sites["d"].path, path, "--yes").split())
    assert "It trains nothing" in shown and model.checksum in shown
    (folder / "model" / "weights.safetensors").unlink()  # The coordinator keeps its own copy.
    hepafed(*live.run_arguments(path))
    proposals["validation"] = path
    results["validation"] = json.loads((path.with_suffix("") / "results.json").read_bytes())
    new = rows[rows.site == "d"]
    auc = results["validation"]["metrics"]["logistic"]["external"]["death"]["auc"]
    assert auc == pytest.approx(roc_auc_score(new.died, model.predict(new).death_risk), abs=1e-3)

    for site in "abcd":
        folder = live.sites[site]
        own = [name for name in proposals if name != ("model" if site == "d" else "validation")]
        until(
            lambda site=site, own=own: all(
                live.audit(site, proposals[name])[-1]["event"] == "finished" for name in own
            ),
            "the site to hear that its studies have finished",
        )
        printed = hepafed("site", "ledger", folder.path)
        for name, proposal in proposals.items():
            entries, start = live.audit(site, proposal), read_proposal(proposal).fingerprint[:8]
            line = re.search(rf"{start} {name}: finished, (\d+) answers, (?:ε = (\S+))?", printed)
            assert bool(line) == bool(entries) == (name in own)
            if line:
                released = (entry for entry in entries if entry["event"] == "released")
                assert int(line[1]) == sum(len(entry["queries"]) for entry in released) > 0
                reported = (results[name]["privacy"] or {"epsilon": 0})["epsilon"]
                assert float(line[2] or 0) == pytest.approx(reported, abs=0.006)
                assert opacus_epsilon(entries) == pytest.approx(reported, rel=0.01)
        with folder.ledger() as ledger:
            everything = [entry.fields for entry in ledger.audit.entries()]
        total = float(re.search(r"Spent in all: ε = (\S+)", printed)[1])
        assert total == pytest.approx(opacus_epsilon(everything), rel=0.02)
