"""Rehearses a study over several ε and seeds, so that a consortium can choose its ε."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from hepafed_server.report.drawing import Canvas, band, legend, points, series
from hepafed_server.report.findings import Figure, Finding, Table
from hepafed_server.report.page import write_page
from hepafed_shared import files
from hepafed_shared.arrays import Frozen
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.study.file import validated
from hepafed_shared.study.schema import Study
from hepafed_simulation.consortium import Consortium
from hepafed_simulation.pooled import pool
from hepafed_simulation.simulate import rehearse

PAGE = "sweep.html"
_UNFINISHED = ".sweep-so-far.json"


@dataclass(frozen=True)
class Setting:
    epsilon: float | None
    noise: str


_EXACT = Setting(None, "shared")


class Measured(Frozen):
    auc: float
    """The model's true mean over the target outcomes, from the rows."""
    margin: float | None
    """The mean half-width of the intervals that the study would publish, if it could give all."""


_SO_FAR = TypeAdapter(dict[str, Measured])


def sweep(
    study: Study,
    patients: Mapping[str, Patients],
    out: Path,
    *,
    epsilons: Sequence[float],
    seeds: int,
    device: str = "auto",
    overwrite: bool = False,
    on_progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> Table:
    """Writes the page and returns its table. The same call resumes an interrupted sweep."""
    files.claim(out.glob("*.html"), overwrite=overwrite)
    modes = ["per-site"] if study.training.local_epochs else ["shared", "per-site"]
    settings = [_EXACT, *(Setting(e, mode) for mode in modes for e in sorted(set(epsilons)))]
    runs = [
        (setting, Consortium.of(_varied(study, setting, seed), patients, device))
        for setting, seed in itertools.product(settings, range(study.seed, study.seed + seeds))
    ]
    kept = out / _UNFINISHED
    so_far = _SO_FAR.validate_json(kept.read_bytes()) if kept.exists() else {}
    cohort: Cohort = "external" if study.validation.held_out else "internal"
    found: dict[Setting, list[Measured]] = {setting: [] for setting in settings}
    for done, (setting, consortium) in enumerate(runs):
        on_progress(", ".join(_names(setting)), done, len(runs))
        if (identity := consortium.identity) not in so_far:
            so_far[identity] = _measure(consortium, cohort)
            files.write(kept, _SO_FAR.dump_json(so_far))
        found[setting].append(so_far[identity])

    table = _table(found, cohort)
    figure = Figure("sweep", f"Mean {cohort} AUC against ε", partial(_draw, found), _FIGURE_NOTE)
    finding = Finding("What privacy costs", [figure, table])
    with files.drafted(out, PAGE) as draft:
        write_page(
            draft / PAGE, f"Choosing ε for {study.name}", [finding], synthetic=study.synthetic
        )
    kept.unlink()
    return table


def _varied(study: Study, setting: Setting, seed: int) -> Study:
    document = study.model_dump(exclude_unset=True)
    document["seed"] = seed
    document["variables"] = study.model_dump()["variables"]
    privacy = {"epsilon": setting.epsilon, "noise": setting.noise}
    document["privacy"] = document.get("privacy", {}) | privacy
    return validated(Study, document, f"--epsilon {setting.epsilon}")


def _measure(consortium: Consortium, cohort: Cohort) -> Measured:
    study = consortium.proposal.study
    rows, kind = pool(study, consortium.patients), study.model.kind
    labels = rows.of(cohort).labels
    if not (targets := [name for name in study.targets if labels[name].nunique() == 2]):
        raise HepafedError(f"The {cohort} cohort needs patients with and without an outcome.")
    completed = rehearse(consortium)
    logits = completed.bundle.model.logits(rows, kind, cohort)
    aucs = [
        rows.ranking(cohort, name, logits[:, study.predicted.index(name)]).auc for name in targets
    ]
    intervals = [completed.results["metrics"][kind][cohort][name]["auc_ci"] for name in targets]
    margin = float(np.diff(intervals).mean() / 2) if all(intervals) else None
    return Measured(auc=float(np.mean(aucs)), margin=margin)


def _names(setting: Setting) -> tuple[str, str]:
    return (f"{setting.epsilon:g}", setting.noise) if setting.epsilon else ("no privacy", "none")


def _table(found: Mapping[Setting, list[Measured]], cohort: Cohort) -> Table:
    exact = np.mean([each.auc for each in found[_EXACT]])
    rows = []
    for setting, runs in found.items():
        aucs, margins = [each.auc for each in runs], [each.margin for each in runs if each.margin]
        rows.append(
            [
                *_names(setting),
                f"{np.mean(aucs):.3f}",
                f"{min(aucs):.3f} to {max(aucs):.3f}",
                f"{np.mean(aucs) - exact:.3f}",
                f"± {np.mean(margins):.3f}" if len(margins) == len(runs) else "not estimable",
            ]
        )
    return Table(
        "sweep",
        f"Mean {cohort} AUC over the target outcomes",
        ["ε", "Noise", "AUC", "Over seeds", "Change", "Published interval"],
        rows,
        "The AUC is the model's true one, from the rows. A private study publishes a noised AUC "
        "instead; the last column is how wide its 95% interval would be.",
    )


_FIGURE_NOTE = "Lines are means over seeds, and bands run from the lowest seed to the highest."


def _draw(found: Mapping[Setting, list[Measured]], figure: Canvas) -> None:
    axes = figure.subplots()
    exact = float(np.mean([each.auc for each in found[_EXACT]]))
    axes.axhline(exact, color="grey", linestyle=":", label="no differential privacy")
    private = [setting for setting in found if setting != _EXACT]
    for index, (mode, group) in enumerate(itertools.groupby(private, lambda own: own.noise)):
        settings = list(group)
        epsilons = [setting.epsilon or 0.0 for setting in settings]
        aucs = np.array([[each.auc for each in found[setting]] for setting in settings])
        axes.plot(epsilons, aucs.mean(1), label=f"{mode} noise", **points(index) | series(index))
        band(axes, epsilons, aucs.min(1), aucs.max(1), index)
        axes.set_xscale("log")
        axes.set_xticks(epsilons, [f"{epsilon:g}" for epsilon in epsilons])
    axes.minorticks_off()
    axes.set(xlabel="ε for the whole study", ylabel="AUC")
    legend(figure)
