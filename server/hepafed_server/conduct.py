"""Conducts a study from its proposal to its results, on any link to the sites."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from hepafed_server.programs.study import study_program
from hepafed_server.report.findings import Finding
from hepafed_server.report.sections.methods import methods_finding
from hepafed_server.report.sections.privacy import privacy_finding
from hepafed_server.transport.federation import Federation, Progress
from hepafed_server.transport.journal import Journal
from hepafed_server.transport.link import Link
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.models.bundle import Bundle
from hepafed_shared.study import extensions
from hepafed_shared.study.proposal import Proposal

RESULTS_FORMAT = 1


@dataclass(frozen=True)
class Completed:
    """All that a study publishes."""

    proposal: Proposal
    bundle: Bundle
    findings: list[Finding]

    @property
    def results(self) -> dict[str, Any]:
        return self.bundle.results


def conduct(
    proposal: Proposal,
    link: Link,
    journal: Journal,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> Completed:
    study = proposal.study
    plan = plan_of(study, proposal.roles)
    federation = Federation(proposal.fingerprint, plan, link, journal, on_progress)
    model, found = federation.run(study_program(plan, federation.announce))
    sections = {name: extensions.load(extensions.SECTIONS, name) for name in found}
    findings: list[Finding] = []
    for name in sorted(found, key=lambda name: sections[name].position):
        findings += sections[name].write(study, proposal.roles, found[name])
    findings += [
        methods_finding(plan, model, federation.absences),
        privacy_finding(plan, federation.asked, proposal.simulated),
    ]
    results: dict[str, Any] = {
        "format": RESULTS_FORMAT,
        "study": study.name,
        "synthetic": study.synthetic,
        "simulated": proposal.simulated,
        "fingerprint": proposal.fingerprint,
        "exchanges": federation.exchanges,
        "comparison": {},
    }
    results |= merged_results(findings)
    return Completed(proposal, Bundle(study=study, model=model, results=results), findings)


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
