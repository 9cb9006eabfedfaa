"""The few lines that a finished run prints."""

from pathlib import Path

from hepafed_server.conduct import Completed
from hepafed_server.report.sections import finished, recalibration
from hepafed_shared.models.kind import title_of

SYNTHETIC = "The patients are synthetic, so these figures say nothing of real ones."


def headline(completed: Completed, out: Path) -> str:
    study, results = completed.proposal.study, completed.results
    lines = []
    for cohort in ("internal", "external"):
        for outcome in study.predicted:
            shown = [
                f"{title_of(kind)} {_auc(found['auc'], found['auc_ci'])}"
                for kind in study.kinds
                if (found := results["metrics"][kind].get(cohort, {}).get(outcome))
            ]
            if shown:
                lines.append(f"  {study.label(outcome)}, {cohort}: {'; '.join(shown)}")
    lines = ["AUC (95% interval)", *lines] if lines else []
    if not study.trains:
        titles = finished.TITLE, recalibration.TITLE
        told = (own for own in completed.findings if own.title in titles or not study.modelled)
        lines += [own.headline for own in told if own.headline]
    if privacy := results["privacy"]:
        lines.append(f"Privacy: ε = {privacy['epsilon']:.3g}, δ = {privacy['delta']:g}")
        if completed.proposal.simulated:
            lines.append("Simulated noise follows from the seed, so it protects no real patient.")
    if study.synthetic:
        lines.append(SYNTHETIC)
    return "\n".join([*lines, f"Report: {out / 'report.html'}"])


def _auc(value: float | None, interval: list[float] | None) -> str:
    if value is None:
        return "not shown (the report says why)"
    return f"{value:.3f}" + (" ({:.3f} to {:.3f})".format(*interval) if interval else "")
