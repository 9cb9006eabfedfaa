"""report.html: a study's findings, with what is needed to check and repeat it."""

import platform
from importlib.metadata import version
from pathlib import Path

from hepafed_server.report.findings import Finding, Listing, Table
from hepafed_server.report.page import write_page
from hepafed_server.report.sections.tripod import checklist
from hepafed_shared.study.file import toml_key, toml_value
from hepafed_shared.study.proposal import Proposal
from hepafed_shared.study.schema import Study

_LIBRARIES = ("flwr", "torch", "opacus", "numpy", "scipy", "pandas")


def write_report(proposal: Proposal, found: list[Finding], exchanges: int, folder: Path) -> None:
    study, findings = proposal.study, findings_of(proposal, found, exchanges)
    subtitle = study.population or ""
    write_page(
        folder / "report.html", study.name, findings, subtitle=subtitle, synthetic=study.synthetic
    )


def findings_of(proposal: Proposal, found: list[Finding], exchanges: int) -> list[Finding]:
    """All that the report holds."""
    findings = [*found, _record(proposal, exchanges)]
    return [*findings, checklist(findings)] if proposal.study.modelled else findings


def _record(proposal: Proposal, exchanges: int) -> Finding:
    roles, modelled = proposal.roles, proposal.study.modelled
    sites = [
        [role, f"{len(names)}", ", ".join(names)]
        for role, names in (
            ("Training and internal validation" if modelled else "Described", roles.training),
            ("External validation", roles.held_out),
        )
        if names
    ]
    software = [["hepafed", proposal.version], *map(list, proposal.packages.items())]
    software += [["Python", platform.python_version()]]
    software += [[name, version(name)] for name in _LIBRARIES]
    run = f"Every site approved the proposal, for the run “{proposal.run}”."
    if proposal.simulated:
        run = "This was a simulation: one computer held every site's patients."
    return Finding(
        "Record of the study",
        [
            f"{run} It took {exchanges} exchanges. The fingerprint of the study and its roster is "
            f"{proposal.fingerprint}.",
            Table("sites", "Who took part", ["Role", "Sites", "Names"], sites),
            Table("software", "Software at the coordinator", ["Name", "Version"], software),
            Listing("The study file, with every default written out", study_file(proposal.study)),
        ],
        tripod=("6a",),
    )


def study_file(study: Study) -> str:
    """With a line for each key of a section. A TOML writer's layout takes ten times the paper."""

    def pair(key: str, value: object) -> str:
        return f"{toml_key(key)} = {inline(value)}"

    def inline(value: object) -> str:
        if isinstance(value, dict):
            return f"{{ {', '.join(pair(k, own) for k, own in value.items() if own is not None)} }}"
        return (
            f"[{', '.join(map(inline, value))}]" if isinstance(value, list) else toml_value(value)
        )

    document = study.model_dump(mode="json", exclude_none=True)
    lines = [pair(key, value) for key, value in document.items() if not isinstance(value, dict)]
    for name, section in document.items():
        if isinstance(section, dict):
            lines += ["", f"[{name}]", *(pair(k, v) for k, v in section.items() if v is not None)]
    return "\n".join(lines)
