"""An ablation's files. They are all named ablation*, so they can share a run's folder."""

from pathlib import Path

from hepafed_simulation.experiments.ablation.findings import finding
from hepafed_simulation.experiments.ablation.steps import STEPS, Ablation
from hepafed_simulation.experiments.files import ExperimentFiles

_FILES = ExperimentFiles("ablation", ("ablation-steps", "ablation-outcomes", "ablation-seeds"))
PAGE, claim = _FILES.page, _FILES.claim


def write(ablation: Ablation, out: Path) -> None:
    rows = [
        [step.title, str(seed), ablation.cohort, outcome, f"{ranking.auc:.5f}"]
        for step, by_seed in zip(STEPS, ablation.rankings, strict=True)
        for seed, rankings in zip(ablation.seeds, by_seed, strict=True)
        for outcome, ranking in zip(ablation.outcomes, rankings, strict=True)
    ]
    aucs = [["step", "seed", "cohort", "outcome", "auc"], *rows]
    title = "What each part of the graph model adds"
    _FILES.write(out, ablation.study, title, [finding(ablation)], aucs)
