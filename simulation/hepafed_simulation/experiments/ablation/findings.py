"""What each step of an ablation adds, with its intervals."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import stats

from hepafed_server.report.drawing import Canvas, fitted, on_phone
from hepafed_server.report.findings import Figure, Finding, Table
from hepafed_shared.arrays import Floats
from hepafed_shared.stats.roc import Ranking
from hepafed_simulation.experiments.ablation.steps import STEPS, Ablation, is_pooled
from hepafed_simulation.experiments.compare.significance import Contrast
from hepafed_simulation.experiments.files import ExperimentFiles

FILES = ExperimentFiles("ablation", ("ablation-steps", "ablation-outcomes", "ablation-seeds"))


def summary(ablation: Ablation) -> Table:
    aucs = _aucs(ablation).mean(2)
    macro = [[Ranking.mean(seed) for seed in step] for step in ablation.rankings]
    rows = [[STEPS[0].title, _over_seeds(aucs[0], ".4f"), "", "", ""]]
    for index, (before, after) in enumerate(pairwise(macro), start=1):
        gains = aucs[index] - aucs[index - 1]
        low, high = Contrast.of(after, before).difference.interval or (0.0, 0.0)
        reach = _half_width(gains)
        clear = (low > 0 or high < 0) and abs(gains.mean()) > reach
        verdict = ("helps" if gains.mean() > 0 else "harms") if clear else "no clear effect"
        own = [_over_seeds(aucs[index], ".4f"), _over_seeds(gains, "+z.4f")]
        rows.append([STEPS[index].title, *own, f"{low:+z.4f} to {high:+z.4f}", verdict])
    return Table(
        "ablation-steps",
        f"Macro AUC in the {ablation.cohort} cohort",
        ["Step", "Macro AUC", "Change", "Interval over patients", "Verdict"],
        rows,
        "In brackets, 95% t intervals over the seeds, which cover the split, the walks and the "
        "first weights. The change's interval over patients is DeLong's. A step helps or harms "
        "only if both of its intervals exclude zero.",
    )


def finding(ablation: Ablation) -> Finding:
    study, steps = ablation.study, summary(ablation)
    by_outcome = Table(
        "ablation-outcomes",
        "AUC by outcome",
        ["Step", *map(study.label, ablation.outcomes)],
        [
            [step.title, *(_over_seeds(aucs, ".4f") for aucs in own.T)]
            for step, own in zip(STEPS, _aucs(ablation), strict=True)
        ],
        "A target with too few events for an AUC is left out.",
    )
    how = "on the pooled rows, by the steps that" if is_pooled(study) else "across the sites, as"
    method = (
        f"Each step adds one part to the step above it, and was trained with {len(ablation.seeds)} "
        f"seeds {how} a federated run takes. The last step is the study's own model."
    )
    figure = Figure(
        "ablation-seeds",
        "Each seed's macro AUC",
        partial(_draw, ablation),
        "Each seed is in grey, and the mean has its 95% interval.",
    )
    first, *_, last = _aucs(ablation).mean((1, 2))
    helping = sum(row[-1] == "helps" for row in steps.rows)
    headline = (
        f"Macro AUC goes from {first:.3f} with the targets alone to {last:.3f} with the whole "
        f"model. Of the four parts, {helping or 'none'} can be shown to help."
    )
    return Finding("Ablation", [method, steps, figure, by_outcome], headline=headline)


def _aucs(ablation: Ablation) -> Floats:
    return np.array([[[one.auc for one in seed] for seed in step] for step in ablation.rankings])


def _half_width(values: Floats) -> float:
    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def _over_seeds(values: Floats, form: str) -> str:
    mean, reach = values.mean(), _half_width(values)
    return f"{mean:{form}} ({mean - reach:{form}} to {mean + reach:{form}})"


def _draw(ablation: Ablation, figure: Canvas) -> None:
    axes, aucs, places = figure.subplots(), _aucs(ablation).mean(2), np.arange(len(STEPS))
    axes.plot(aucs, places, ".-", color="#b8bec4", linewidth=0.7)
    reaches = list(map(_half_width, aucs))
    axes.errorbar(aucs.mean(1), places, xerr=reaches, fmt="o", color="C0", zorder=3)
    axes.set_yticks(
        places, [fitted(step.title, 20 if on_phone(figure) else 60, 3) for step in STEPS]
    )
    axes.locator_params("x", nbins=3 if on_phone(figure) else 7)
    axes.invert_yaxis()
    axes.set_xlabel("Macro AUC")


def write(ablation: Ablation, out: Path) -> None:
    rows = [
        [step.title, str(seed), ablation.cohort, outcome, f"{ranking.auc:.5f}"]
        for step, by_seed in zip(STEPS, ablation.rankings, strict=True)
        for seed, rankings in zip(ablation.seeds, by_seed, strict=True)
        for outcome, ranking in zip(ablation.outcomes, rankings, strict=True)
    ]
    aucs = [["step", "seed", "cohort", "outcome", "auc"], *rows]
    title = "What each part of the graph model adds"
    FILES.write(out, ablation.study, title, [finding(ablation)], aucs)
