"""One hospital recalibrates a model on its own machine: a validation study of a single site."""

from pathlib import Path

import pandas as pd

from hepafed_server.conduct import Completed
from hepafed_shared.data.censoring import require_reached
from hepafed_shared.data.loading import data_files, from_frame, load_site
from hepafed_shared.models.bundle import Bundle
from hepafed_shared.models.given import validating
from hepafed_simulation.consortium import Consortium
from hepafed_simulation.simulate import publish_run, rehearse


def recalibrate(
    bundle: Bundle,
    data: Path | pd.DataFrame,
    out: Path | None,
    *,
    slope: bool = False,
    site: str = "this hospital",
    mapping: Path | None = None,
    overwrite: bool = False,
    origin: Path | None = None,
) -> Completed:
    """The patients and outcomes are defined as in the model's own study. `origin` is the bundle's
    folder, which is never written over."""
    document = {
        "name": f"{bundle.study.name[:100]} at {site}",
        "population": bundle.study.population,
        "validation": {"recalibrate": "slope" if slope else "intercept"},
    }
    study = validating(document, bundle, "The recalibration")
    if isinstance(data, pd.DataFrame):
        patients, inputs = from_frame(study, data, mapping=mapping), []
    else:
        patients, inputs = load_site(study, data, mapping=mapping), data_files(data, mapping)
    require_reached(study, [patients])
    consortium = Consortium.of(study, {site: patients}, given=bundle)
    if out is None:
        return rehearse(consortium)
    return publish_run(consortium, out, [*inputs, *filter(None, [origin])], overwrite)
