"""Hears a site's report, and tells it of its proposals and runs."""

from contextlib import suppress

from hepafed_server.coordinator.folder import Coordinator
from hepafed_server.coordinator.nodes import Node
from hepafed_shared.protocol.consortium.fleet import Notice, SiteReport, proxy_limit

_MOST_PROPOSALS = 10
"""In one notice. The rest follow in the next."""


def notice_for(coordinator: Coordinator, node: Node, report: SiteReport) -> Notice:
    if report.oversize and not node.oversize:
        node.oversize = proxy_limit(report.oversize)
    name, runs, proposals = node.name, [], dict[str, str]()
    for run, state in coordinator.runs():
        if not run.lists(name, node.mask_key):
            continue
        answered = {site: last for site, last in state.answered.items() if site == name}
        # Why it stopped may name the lead's paths, or say something of the pooled data.
        runs.append(
            state.model_copy(
                update={"sites": (name,), "answered": answered, "reason": "", "model": ""}
            )
        )
        if decision := report.decisions.get(state.fingerprint):
            with suppress(OSError):  # The site says it again.
                run.note(name, decision)
        elif not state.ended and run.proposal_file.exists() and len(proposals) < _MOST_PROPOSALS:
            proposals[state.fingerprint] = run.proposal_file.read_text()
    return Notice(runs=tuple(runs), proposals=proposals, trouble=node.troubles)
