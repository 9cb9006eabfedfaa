"""Models fitted on made-up patients whose true risks are known."""

import pandas as pd
from scipy.special import expit

from hepafed_server.programs.training import fit
from hepafed_server.transport.federation import Federation
from hepafed_server.transport.journal import Journal
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.data.loading import from_frame
from hepafed_shared.models.kind import risk_function
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.proposal import resolved
from hepafed_shared.study.schema import Study
from hepafed_simulation.consortium import Consortium
from tests.support.direct import DirectLink
from tests.support.studies import TINY_NETWORK, sites_of

NUMBER = {"type": "number", "range": [-10, 10]}
BINARY = {"column": "status", "positive": [1], "negative": [0]}
TIMED = BINARY | {"time": "time", "horizon": 3}


def study_of(kind, variables, outcome=BINARY, **sections):
    """All rows are trained on, and the outcome is named "event"."""
    document = {
        "name": "made-up",
        "data": {"site_column": "site", "patient_id": "id"},
        "model": TINY_NETWORK if kind == "ai-avb" else {"kind": kind},
        "validation": {"internal_share": 0},
        "variables": variables,
        "outcomes": {"event": outcome},
    }
    for name, section in sections.items():
        document[name] = document.get(name, {}) | section if isinstance(section, dict) else section
    return resolved(Study.model_validate(document))


def frame_of(**columns):
    """The patients are dealt to three sites, unless a column says otherwise."""
    frame = pd.DataFrame(columns)
    return pd.DataFrame(
        {"id": frame.index.map("p{}".format), "site": list("abc" * len(frame))[: len(frame)]}
        | columns
    )


class Trained:
    """A study's fit, through masks, noise and ledgers."""

    def __init__(self, study, frame):
        consortium = Consortium.of(study, sites_of(study, frame))
        proposal = consortium.proposal
        plan = plan_of(proposal.study, proposal.roles)
        federation = Federation(
            proposal.fingerprint, plan, DirectLink(consortium), Journal(None, "")
        )
        found = federation.run(fit(plan, plan.roles.training))
        self.study, self.model, self.results = proposal.study, found.model, found.results
        self.fitted = self.model.fitted[study.model.kind]
        self.function = risk_function(self.study, self.model.encoding, study.model.kind)
        self.preprocessing = self.model.encoding.preprocessing

    def values(self, frame):
        return from_frame(self.study, frame).values

    def log_odds(self, frame, kind=None):
        rows = Rows(self.study, from_frame(self.study, frame), held_out=True)
        found = self.model.logits(rows, kind or self.study.model.kind, "external")[:, 0]
        return pd.Series(found, rows.of("external").ids)[frame.id].to_numpy()

    def risks(self, frame, kind=None):
        return expit(self.log_odds(frame, kind))
