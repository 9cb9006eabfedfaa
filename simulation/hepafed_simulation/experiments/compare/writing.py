"""A contest's files. They are all named comparison*, so they can share a run's folder."""

from pathlib import Path

from hepafed_simulation.experiments.compare.contest import Contest
from hepafed_simulation.experiments.compare.findings import findings
from hepafed_simulation.experiments.files import ExperimentFiles

_FILES = ExperimentFiles("comparison", ("comparison-internal*", "comparison-external*"))
PAGE, claim = _FILES.page, _FILES.claim


def write(contest: Contest, out: Path) -> None:
    rows = [
        [model, str(seed), cohort, outcome, f"{ranking.auc:.5f}"]
        for model in contest.models
        for seed in contest.seeds
        for (cohort, outcome), ranking in contest.rankings[model, seed].items()
    ]
    aucs = [["model", "seed", "cohort", "outcome", "auc"], *rows]
    _FILES.write(out, contest.study, "Is federating worth it?", findings(contest), aucs)
