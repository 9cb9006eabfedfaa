"""Shares a simulation's sites out among the cores, by a rough guess at each one's work."""

from hepafed_shared.privacy import masks
from hepafed_simulation.consortium import Consortium

_ANSWER, _MASK, _PATIENT = 2.2e-3, 2.3e-5, 1.1e-4
"""About the seconds that a site spends on a round, on each mask and on a patient."""
_OTHER_WORK = 10
"""The statistics cost about this many rounds without patients, and a step on every patient."""
_MOST_WORKERS = 16


def shares(consortium: Consortium, cores: int, seconds_to_start: float) -> list[list[str]]:
    """The sites of each worker. There is only one where more would not repay their start."""
    study, roles = consortium.proposal.study, consortium.proposal.roles
    training = study.training
    sizes = {name: int(patients.included.sum()) for name, patients in consortium.patients.items()}
    trained = sum(sizes[name] for name in roles.training)
    rate = max(training.sampled_share(trained + 1), training.local_epochs)
    work, idle = {}, _ANSWER + _MASK * min(len(sizes), masks.COLLUDERS + 1)
    for name, size in sizes.items():
        rounds = training.rounds * sum(name in sites for sites in roles.training_sets)
        work[name] = (rounds + _OTHER_WORK) * idle + (rounds * rate + 1) * size * _PATIENT
    count = min(cores, len(sizes), _MOST_WORKERS)
    groups: list[list[str]] = [[] for _ in range(count)]
    loads = [0.0] * count
    for name in sorted(work, key=work.__getitem__, reverse=True):
        lightest = loads.index(min(loads))
        groups[lightest].append(name)
        loads[lightest] += work[name]
    return groups if max(loads) + seconds_to_start < sum(loads) else [list(sizes)]
