"""Trains each of the five steps on every seed's split, and ranks the same patients with each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from joblib import Parallel, cpu_count, delayed

from hepafed_client.site.site import choose_device
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.stats.roc import Ranking
from hepafed_shared.study.schema import Study
from hepafed_simulation import pooled
from hepafed_simulation.consortium import Consortium
from hepafed_simulation.simulate import rehearse


@dataclass(frozen=True)
class Step:
    title: str
    switched_off: Mapping[str, object]
    """The keys under [model] that differ from the study's."""
    auxiliary: bool = True

    def of(self, study: Study, seed: int) -> Study:
        document = study.model_dump()
        document["seed"] = seed
        document["model"] |= self.switched_off
        document["validation"]["folds"] = 0
        for name, outcome in document["outcomes"].items():
            if outcome["role"] == "auxiliary" and not self.auxiliary:
                outcome["role"] = "report"
                document["model"]["positive_weights"].pop(name, None)
        return Study.model_validate(document)


STEPS = (
    Step("The targets alone", {"graph": False}, auxiliary=False),
    Step("With the auxiliary task", {"graph": False}),
    Step("With the groups' graphs", {"durations": False, "influence_weight": 0.0}),
    Step("With each patient's durations", {"influence_weight": 0.0}),
    Step("With the influence-weighted loss", {}),
)


@dataclass(frozen=True)
class Ablation:
    study: Study
    seeds: list[int]
    cohort: Cohort
    outcomes: list[str]
    """The targets that have enough events in every seed's cohort."""
    rankings: list[list[list[Ranking]]]
    """By step, seed and outcome."""


def ablate(
    consortium: Consortium,
    seeds: int,
    on_progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> Ablation:
    """The seeds count up from the study's own. Each draws its own split, walks and weights."""
    study, patients = consortium.proposal.study, consortium.patients
    if study.model.kind != "graph":
        raise HepafedError(f'ablate takes model.kind = "graph", and this is {study.model.kind!r}.')
    cohort: Cohort = "external" if consortium.proposal.roles.held_out else "internal"
    numbers = [(study.seed + offset) % 2**32 for offset in range(seeds)]
    outcomes = study.targets
    for seed in numbers:
        labels = pooled.pool(STEPS[-1].of(study, seed), patients).of(cohort).labels
        fewer = {name: min((labels[name] == one).sum() for one in (0, 1)) for name in outcomes}
        outcomes = [name for name in outcomes if fewer[name] >= study.privacy.min_cell]
    if not outcomes:
        raise HepafedError(f"No target has enough events in the {cohort} cohort for an AUC.")

    device = choose_device(consortium.device)
    work = [step.of(study, seed) for step in STEPS for seed in numbers]
    parallel = Parallel(min(cpu_count(), len(work)), return_as="generator", batch_size=1)
    found: list[list[Ranking]] = []
    on_progress(STEPS[0].title, 0, len(work))
    for own in parallel(delayed(_rank)(one, patients, device, cohort, outcomes) for one in work):
        found.append(own)
        on_progress(STEPS[(len(found) - 1) // seeds].title, len(found), len(work))
    by_step = [found[start : start + seeds] for start in range(0, len(found), seeds)]
    return Ablation(study, numbers, cohort, outcomes, by_step)


def is_pooled(study: Study) -> bool:
    """But for their blur, single steps are those of pooled training, which is much quicker."""
    return not (study.private or study.training.local_epochs)


def _rank(
    study: Study, patients: Mapping[str, Patients], device: str, cohort: Cohort, outcomes: list[str]
) -> list[Ranking]:
    rows = pooled.pool(study, patients, device)
    if is_pooled(study):
        model = pooled.train_pooled(rows)
    else:
        model = rehearse(Consortium.of(study, patients, device)).bundle.model
    logits = model.logits(rows, "graph", cohort)
    return [rows.ranking(cohort, name, logits[:, study.predicted.index(name)]) for name in outcomes]
