"""Trains every model on every seed's split, and ranks the same patients with each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from joblib import Parallel, cpu_count, delayed

from hepafed_client.site.site import choose_device
from hepafed_server.programs.training import encode
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.kind import title_of
from hepafed_shared.models.labels import whole_labels
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.stats.roc import Ranking
from hepafed_shared.study.declarations import suggestion
from hepafed_shared.study.schema import Study
from hepafed_simulation import pooled
from hepafed_simulation.consortium import Consortium
from hepafed_simulation.experiments.compare.significance import Contrast
from hepafed_simulation.simulate import rehearse

try:
    from hepafed_simulation.experiments.compare.classical import CLASSICAL
    from hepafed_simulation.experiments.compare.neural import NEURAL
    from hepafed_simulation.experiments.compare.tuning import Dataset
except ModuleNotFoundError as error:
    raise HepafedError(f'compare needs {error.name}: pip install "hepafed[compare]"') from None

COMPARATORS = CLASSICAL | NEURAL
FEDERATED, YARDSTICK, POOLED, LARGEST = "federated", "federated-logistic", "pooled", "largest"
COHORTS: tuple[Cohort, ...] = ("external", "internal")

Rankings = dict[tuple[Cohort, str], Ranking]
"""By cohort and outcome, where the cell rule lets there be an AUC."""


@dataclass(frozen=True)
class Entry:
    study: Study
    """With this entry's seed."""
    patients: Mapping[str, Patients]
    device: str
    trials: int


@dataclass
class Contest:
    study: Study
    seeds: Sequence[int]
    trials: int
    largest: str
    titles: dict[str, str]
    rankings: dict[tuple[str, int], Rankings] = field(default_factory=dict)
    """By model and seed."""
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def models(self) -> list[str]:
        return [model for model in self.titles if model not in self.failures]

    def outcomes(self, cohort: Cohort) -> list[str]:
        """Those that have an AUC in every seed."""
        found = [self.rankings[FEDERATED, seed] for seed in self.seeds]
        return [o for o in self.study.predicted if all((cohort, o) in own for own in found)]

    def contrast(self, model: str, cohort: Cohort, outcomes: Sequence[str]) -> Contrast:
        """Of the mean AUC over `outcomes`, against the federated model's."""
        own, reference = (
            [
                Ranking.mean([self.rankings[name, s][cohort, o] for o in outcomes])
                for s in self.seeds
            ]
            for name in (model, FEDERATED)
        )
        return Contrast.of(own, reference)


def chosen(models: Sequence[str] | None, study: Study) -> list[str]:
    """By default all. With one outcome, a multi-task network would repeat its twin."""
    if models is None:
        return [n for n, c in COMPARATORS.items() if len(study.predicted) > 1 or not c.multi_task]
    for name in models:
        if name not in COMPARATORS:
            raise HepafedError(f"There is no comparator {name!r}. {suggestion(name, COMPARATORS)}")
    return list(dict.fromkeys(models))


def hold(
    consortium: Consortium,
    comparators: Sequence[str],
    seeds: int,
    trials: int,
    on_progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> Contest:
    """The seeds count up from the study's own. Each draws its own split and first weights."""
    study, patients = consortium.proposal.study, consortium.patients
    sites = pooled.split(study, patients)
    largest = max(consortium.proposal.roles.training, key=lambda s: sites[s].mask("modelled").sum())
    network = title_of(study.model.kind)
    titles = {
        FEDERATED: f"{network}, federated",
        POOLED: f"{network}, pooled",
        LARGEST: f"{network}, largest hospital alone",
    }
    if study.model.kind != "logistic":
        titles[YARDSTICK] = "Logistic regression, federated"
    titles |= {name: COMPARATORS[name].title for name in comparators}
    contest = Contest(
        study, [(study.seed + i) % 2**32 for i in range(seeds)], trials, largest, titles
    )
    unfolded = study.validation.model_copy(update={"folds": 0})
    entries = [
        Entry(
            study.model_copy(update={"seed": seed, "validation": unfolded}),
            patients,
            choose_device(consortium.device),
            trials,
        )
        for seed in contest.seeds
    ]
    work = [(model, entry) for model in titles if model != YARDSTICK for entry in entries]
    on_progress(titles[FEDERATED], 0, len(work))
    parallel = Parallel(min(cpu_count(), len(work)), return_as="generator", batch_size=1)
    results = parallel(delayed(_compete)(model, entry, largest) for model, entry in work)
    for done, (found, (model, entry)) in enumerate(zip(results, work, strict=True), 1):
        if isinstance(found, str):
            contest.failures[model] = found
        else:
            contest.rankings |= {(name, entry.study.seed): own for name, own in found.items()}
        on_progress(titles[model], done, len(work))
    return contest


def _compete(model: str, entry: Entry, largest: str) -> dict[str, Rankings] | str:
    """The model's rankings, or why the largest hospital cannot train alone."""
    torch.set_num_threads(1)
    sites = pooled.split(pooled.centralized(entry.study), entry.patients, entry.device)
    rows, kind = pooled.PooledRows(sites.values()), entry.study.model.kind
    if model == FEDERATED:
        fitted = rehearse(Consortium.of(entry.study, entry.patients, entry.device)).bundle.model
        return {model: _own(rows, fitted, kind), YARDSTICK: _own(rows, fitted, "logistic")}
    if model == POOLED:
        return {model: _own(rows, pooled.train_pooled(rows), kind)}
    if model == LARGEST:
        try:
            return {model: _own(rows, pooled.train_pooled(sites[largest]), kind)}
        except HepafedError as error:
            return str(error)
    return {model: _comparator(rows, model, entry.trials)}


def _own(rows: pooled.PooledRows, model: RiskModel, kind: str) -> Rankings:
    return dict(_ranked(rows, lambda cohort: model.logits(rows, kind, cohort)))


def _comparator(rows: pooled.PooledRows, name: str, trials: int) -> Rankings:
    """It gets the rows, the preprocessing and the labels that the pooled model gets."""
    study, (_, encoding, _) = rows.study, pooled.run_pooled(encode, rows)

    def features(cohort: Cohort) -> Floats:
        return encoding.preprocessing.apply(study, rows.of(cohort).values, "linear")

    def sample(cohort: Cohort) -> Dataset:
        return Dataset(features(cohort), whole_labels(rows, encoding, cohort))

    scorer = COMPARATORS[name].tuned(sample("fit"), sample("tuning"), trials, study.seed)
    return dict(_ranked(rows, lambda cohort: scorer(features(cohort))))


def _ranked(
    rows: pooled.PooledRows, scores: Callable[[Cohort], Floats]
) -> Iterator[tuple[tuple[Cohort, str], Ranking]]:
    study = rows.study
    for cohort in filter(lambda cohort: rows.mask(cohort).any(), COHORTS):
        for outcome, own in zip(study.predicted, scores(cohort).T, strict=True):
            labels = rows.of(cohort).labels[outcome].to_numpy()
            counts = (labels == 1).sum(), (labels == 0).sum()
            shown = all(counts) and not Gate.of(study).small(*counts)
            if shown and outcome in study.targets:
                yield (cohort, outcome), rows.ranking(cohort, outcome, own)
