"""A contest in words, tables and a figure."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from hepafed_server.report.drawing import Canvas, fitted, on_phone
from hepafed_server.report.findings import Figure, Finding, Part, Table
from hepafed_server.report.wording import p_value, with_interval
from hepafed_shared.protocol.rows import Cohort
from hepafed_simulation.experiments.compare.contest import (
    COHORTS,
    COMPARATORS,
    FEDERATED,
    LARGEST,
    POOLED,
    Contest,
)
from hepafed_simulation.experiments.compare.significance import Contrast
from hepafed_simulation.experiments.files import ExperimentFiles

_WHERE = {"external": "at the held-out hospitals", "internal": "on the internal validation rows"}
_COLUMNS = ["Model", "AUC ± SD", "Difference (95% interval)", "p, DeLong", "p, t-test"]
FILES = ExperimentFiles("comparison", ("comparison-internal*", "comparison-external*"))


def findings(contest: Contest) -> list[Finding]:
    cohorts = [cohort for cohort in COHORTS if contest.outcomes(cohort)]
    sections = [_section(contest, cohort) for cohort in cohorts]
    return [*sections, Finding("Method", _method(contest), headline=verdict(contest))]


def verdict(contest: Contest) -> str:
    cohort = next((cohort for cohort in COHORTS if contest.outcomes(cohort)), None)
    if cohort is None:
        return "Too few validation patients had, or did not have, each outcome to compare models."
    outcomes = contest.outcomes(cohort)
    found = {model: contest.contrast(model, cohort, outcomes) for model in contest.models}
    measure = "mean AUC" if len(outcomes) > 1 else "AUC"
    sentences = [f"The federated model's {measure} {_WHERE[cohort]} is {found[FEDERATED].auc:.3f}."]
    rivals = {LARGEST: "The largest hospital alone", POOLED: "The same model on pooled rows"}
    if comparators := [model for model in found if model in COMPARATORS]:
        best = max(comparators, key=lambda model: found[model].auc)
        rivals[best] = f"The best comparator on pooled rows ({contest.titles[best]})"
    for model, subject in rivals.items():
        if model not in found:
            sentences.append(f"{subject} cannot train it.")
            continue
        gap = found[model].difference
        low, high = gap.interval or (0, 0)
        judged = "better" if low > 0 else "worse" if high < 0 else "not clearly different"
        sentences.append(
            f"{subject} reaches {found[model].auc:.3f}, which is {judged}: {with_interval(gap)}."
        )
    return " ".join(sentences)


def _section(contest: Contest, cohort: Cohort) -> Finding:
    study, outcomes = contest.study, contest.outcomes(cohort)
    groups = [("mean", "Mean over the outcomes", outcomes)] if len(outcomes) > 1 else []
    groups += [(f"outcome-{name}", study.label(name), [name]) for name in outcomes]
    parts: list[Part] = []
    for name, title, own in groups:
        found = {model: contest.contrast(model, cohort, own) for model in contest.models}
        if not parts:
            draw = partial(_draw, [contest.titles[model] for model in found], list(found.values()))
            caption = f"{title}: each model's AUC less the federated one's, with its 95% interval"
            parts.append(
                Figure(f"comparison-{cohort}", caption, draw, size=(8, 1 + len(found) / 3))
            )
        rows = [
            _row(contest.titles[model], own, model == FEDERATED) for model, own in found.items()
        ]
        parts.append(Table(f"comparison-{cohort}-{name}", title, _COLUMNS, rows))
    if absent := [study.label(name) for name in study.targets if name not in outcomes]:
        parts.append(f"Left out, since too few patients had it or did not: {', '.join(absent)}.")
    return Finding(f"AUC {_WHERE[cohort]}", parts)


def _row(title: str, found: Contrast, reference: bool) -> list[str]:
    auc = f"{found.auc:.3f}" + (f" ± {found.sd:.3f}" if found.sd is not None else "")
    if reference:
        return [title, auc, "reference", "", ""]
    tests = map(p_value, (found.difference, found.t_p))
    return [title, auc, with_interval(found.difference), *(p or "not estimable" for p in tests)]


def _draw(titles: Sequence[str], found: Sequence[Contrast], figure: Canvas) -> None:
    axes = figure.subplots()
    axes.axvline(0, color="grey", linestyle=":")
    gaps = np.array([own.difference.value for own in found])
    margins = np.ptp(np.array([own.difference.interval for own in found]), axis=1) / 2
    axes.errorbar(gaps, range(len(gaps)), xerr=margins, fmt="o")
    axes.set_yticks(
        range(len(gaps)), [fitted(own, 26 if on_phone(figure) else 60) for own in titles]
    )
    axes.locator_params("x", nbins=3 if on_phone(figure) else 7)
    axes.set(xlabel="Difference in AUC", ylim=(len(gaps) - 0.5, -0.5))


def _method(contest: Contest) -> list[Part]:
    study = contest.study
    paragraphs: list[Part] = [
        f"Each seed ({', '.join(map(str, contest.seeds))}) draws its own split and first weights. "
        "Within a seed, every model is judged on the same patients, whom none was trained or tuned "
        f"on. The largest hospital is {contest.largest}.",
        "The difference is a model's AUC less the federated one's. Its interval and DeLong's test "
        "reflect the sampling of patients, with the variance averaged over seeds. The paired "
        "t-test reflects only the variation between seeds, so a small p there says that a "
        "difference is repeatable on these patients, not that it holds for others. No p is "
        "adjusted for the number of models, and the best of many comparators is flattered by luck.",
    ]
    if COMPARATORS.keys() & contest.titles.keys():
        paragraphs.append(
            f"The comparators were trained on all training hospitals' rows, pooled. Optuna tried "
            f"up to {contest.trials} settings of each, and chose by the AUC on the tuning rows."
        )
    if study.private:
        paragraphs.append(
            f"Only the federated models have differential privacy (ε = {study.privacy.epsilon:g} "
            "a seed). This page is computed from the rows themselves, and no ε covers it."
        )
    return paragraphs + [f"{contest.titles[m]}: {why}" for m, why in contest.failures.items()]


def write(contest: Contest, out: Path) -> None:
    rows = [
        [model, str(seed), cohort, outcome, f"{ranking.auc:.5f}"]
        for model in contest.models
        for seed in contest.seeds
        for (cohort, outcome), ranking in contest.rankings[model, seed].items()
    ]
    aucs = [["model", "seed", "cohort", "outcome", "auc"], *rows]
    FILES.write(out, contest.study, "Is federating worth it?", findings(contest), aucs)
