"""Conducts a study from its proposal to its results, on any link to the sites."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pandas as pd

from hepafed_server.programs.study import analysis_program, model_program
from hepafed_server.report.findings import Finding
from hepafed_server.report.frames import frames_of
from hepafed_server.report.sections.finished import finished_finding
from hepafed_server.report.sections.lost import lost_findings
from hepafed_server.report.sections.methods import methods_finding
from hepafed_server.report.sections.privacy import privacy_finding
from hepafed_server.report.sections.recalibration import recalibration_finding
from hepafed_server.report.study import findings_of
from hepafed_server.transport.federation import Federation, Progress
from hepafed_server.transport.journal import Journal
from hepafed_server.transport.link import Link
from hepafed_shared.analyses.performance.recalibration import lines_of, recalibrated
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.bundle import Bundle
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.study import extensions
from hepafed_shared.study.proposal import Proposal

RESULTS_FORMAT = 1
_OF_THE_PARENT = ("calibration", "classification", "macro")
"""The results that no longer hold once a model is recalibrated, so its bundle leaves them out."""


@dataclass(frozen=True)
class Completed:
    """All that a study publishes."""

    proposal: Proposal
    model: RiskModel | None
    results: dict[str, Any]
    findings: list[Finding]

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Each table of the report, by the name of its CSV file."""
        return frames_of(findings_of(self.proposal, self.findings, self.results["exchanges"]))

    @cached_property
    def bundle(self) -> Bundle:
        if self.model is None:
            raise HepafedError('The study has no model, as its model.kind is "none".')
        stale = _OF_THE_PARENT if "recalibration" in self.results else ()
        results = {key: value for key, value in self.results.items() if key not in stale}
        return Bundle(study=self.proposal.study, model=self.model, results=results)


def conduct(
    proposal: Proposal,
    link: Link,
    journal: Journal,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    on_model: Callable[[Bundle], None] | None = None,
    without: Collection[str] = (),
    given: Bundle | None = None,
) -> Completed:
    """`on_model` is handed a trained model as soon as it is final. The sites `without` are lost.
    `given` is the finished model that the proposal pins."""
    study, approved = proposal.study, plan_of(proposal.study, proposal.roles)
    if without:
        proposal.require_dispensable({*without, *(loss.site for loss in journal.losses())})
    federation = Federation(proposal.fingerprint, approved, link, journal, on_progress, without)

    def completed(findings: list[Finding], plan: Plan, final: RiskModel | None) -> Completed:
        if model and study.finished:
            findings.append(finished_finding(plan, model))
        elif model:
            empty = training.result.empty
            findings.append(methods_finding(training.plan, model, federation.absences, empty))
        plan = approved if study.private else plan
        findings.append(privacy_finding(plan, federation.asked, proposal.simulated))
        results: dict[str, Any] = {
            "format": RESULTS_FORMAT,
            "study": study.name,
            "synthetic": study.synthetic,
            "simulated": proposal.simulated,
            "fingerprint": proposal.fingerprint,
            "exchanges": federation.exchanges,
            "sites": list(approved.roles.everyone),
            "comparison": {},
        }
        results |= merged_results(findings)
        return Completed(proposal, final, results, findings)

    federation.roll_call()
    training = federation.stage(partial(model_program, announce=federation.announce, given=given))
    model = training.result.trained.model if training.result.trained else None
    if on_model and study.trains:
        on_model(completed([], training.plan, model).bundle)
    if study.private and study.trains and approved.roles.held_out:
        federation.roll_call()  # They have long been silent, and can pay for each sum only once.
    analyses = federation.stage(partial(analysis_program, trained=training.result.trained))
    found = training.result.results | analyses.result
    sections = {name: extensions.load(extensions.SECTIONS, name) for name in found}
    roles = replace(analyses.plan.roles, empty=training.result.empty)
    findings = lost_findings(approved, federation.losses.sites, training, analyses)
    for name in sorted(found, key=lambda name: sections[name].position):
        findings += sections[name].write(study, roles, found[name])
    final = model
    if model and study.validation.recalibrate:
        lines = lines_of(study, found["performance"].assessments)
        final = recalibrated(model, lines)
        findings.append(recalibration_finding(study, lines, model, final))
    return completed(findings, analyses.plan, final)


def merged_results(findings: Iterable[Finding]) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for finding in findings:
        _merge(results, finding.results)
    return results


def _merge(into: dict[str, Any], other: Mapping[str, Any]) -> None:
    for key, value in other.items():
        if isinstance(value, Mapping):
            _merge(into.setdefault(key, {}), value)
        else:
            into[key] = value
