"""The finding in plain words."""

import math
from collections.abc import Sequence

from hepafed_server.report.sections.performance.labels import missing_site, quoted, spoken
from hepafed_server.report.wording import in_a_sentence, listed, number, with_interval
from hepafed_shared.analyses.performance.assessment import Assessment
from hepafed_shared.analyses.performance.ranking import ALIKE
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.clinical.catalogue import comparators_of
from hepafed_shared.study.schema import Study


def headline(study: Study, found: Sequence[Assessment]) -> str:
    targets = [each for each in found if each.outcome in study.targets]
    internal, external = ([e for e in targets if e.cohort == c] for c in ("internal", "external"))
    paragraphs, judged = [], external
    if not any(isinstance(each.own.discrimination.auc, Estimate) for each in external):
        judged = internal
        lacking = "No site was held out"
        if external and isinstance(why := external[0].own.discrimination.auc, Absent):
            lacking = f"The figures of the held-out sites are {why.reason}. There are no others"
        paragraphs.append(
            f"{lacking}, so this study does not show how the model does at a new hospital."
        )
    if not judged and study.finished:
        return _accuracy(study, external)
    if not judged:
        return f"{paragraphs[0]} No patient was kept for internal validation either."
    paragraphs.insert(0, _accuracy(study, judged))
    aucs = [each.own.discrimination.auc for each in internal]
    if judged is external and aucs and not any(isinstance(auc, Absent) for auc in aucs):
        figures = (number(auc.value, 2) for auc in aucs if isinstance(auc, Estimate))
        paragraphs[0] += f" In internal validation it reached {listed(figures)}."
    paragraphs.append(_yardstick(study, judged))
    paragraphs.append(_scores(study, judged))
    if study.private:
        paragraphs.append(
            f"Every figure carries the noise of differential privacy (ε = {study.privacy.epsilon:g}"
            "), and the intervals include it. What the budget could not support is left out."
        )
    elif any(_withholds(each) for each in found):
        paragraphs.append(
            "Some figures are withheld, since they would reveal a count of fewer than "
            f"{study.privacy.min_cell} patients. The tables say which."
        )
    return "\n".join(filter(None, paragraphs))


def _withholds(each: Assessment) -> bool:
    figures = (own.classification.sensitivity for own in each.models.values())
    return any(isinstance(own, Absent) and own.verdict == "withheld" for own in figures)


def _accuracy(study: Study, judged: list[Assessment]) -> str:
    where = "In patients of the training hospitals who were not trained on"
    if judged[0].cohort == "external":
        several = len(study.validation.held_out) > 1
        where = f"At {'hospitals' if several else 'a hospital'} that took no part in training"
        if study.finished:
            where = f"At the study's {'hospitals' if several else 'hospital'}"
    figures, remarks = [], []
    for each in judged:
        if isinstance(auc := each.own.discrimination.auc, Absent):
            remarks.append(f"The AUC for {quoted(study, each)} is {auc.reason}.")
            continue
        figures.append(f"{with_interval(auc, 2)} for {quoted(study, each)}")
        if each.partial:
            remarks.append(f"The AUC for {quoted(study, each)} is {missing_site(study, each)}.")
        if auc.interval and auc.interval[0] <= 0.5:
            remarks.append(f"For {quoted(study, each)} it was not clearly better than chance.")
    if figures:
        remarks.insert(
            0,
            f"{where}, {in_a_sentence(study.model.kind)} reached an AUC of {listed(figures)}, "
            "with 95% intervals in brackets. An AUC of 0.5 is a coin toss, and 1 is perfect.",
        )
    return " ".join(remarks)


def _verdicts(study: Study, judged: list[Assessment], name: str) -> dict[int, str]:
    """The outcomes for which the model beat the comparator (1), lost (−1) or did neither (0)."""
    verdicts: dict[int, list[Assessment]] = {}
    for each in (each for each in judged if name in each.comparators):
        gain = each.comparators[name].models[study.model.kind].gain
        if isinstance(gain, Estimate) and gain.interval:
            verdicts.setdefault((gain.interval[0] > 0) - (gain.interval[1] < 0), []).append(each)
        elif gain == ALIKE:
            verdicts.setdefault(0, []).append(each)
    return {verdict: _outcomes(study, own, judged) for verdict, own in sorted(verdicts.items())}


def _yardstick(study: Study, judged: list[Assessment]) -> str:
    verdicts, model = _verdicts(study, judged, "logistic"), in_a_sentence(study.model.kind)
    if not verdicts:
        return ""
    wording = {1: "worse", -1: "better", 0: "about as well"}
    clauses = [f"{wording[verdict]} for {outcomes}" for verdict, outcomes in verdicts.items()]
    gains = (each.comparators["logistic"].models[study.model.kind].gain for each in judged)
    gaps = (abs(gain.value) for gain in gains if isinstance(gain, Estimate))
    gap = math.ceil(1000 * max(gaps, default=0)) / 1000
    text = (
        f"Compared with {model}, plain logistic regression did {', and '.join(clauses)}. Their "
        f"AUCs differ by at most {gap:.3f}."
    )
    return text if 1 in verdicts else f"{text} This study gives no reason to prefer {model}."


def _scores(study: Study, judged: list[Assessment]) -> str:
    """A sentence for each score, or for several that fared alike."""
    alike: dict[tuple[tuple[int, str], ...], list[str]] = {}
    for name in comparators_of(study):
        if name in judged[0].comparators:
            verdicts = tuple(reversed(_verdicts(study, judged, name).items()))
            alike.setdefault(verdicts, []).append(spoken(study, name))
    wording, sentences = {1: "beat", -1: "lost to", 0: "did not clearly differ from"}, []
    for verdicts, names in alike.items():
        whom = [listed(names), *["it" if len(names) == 1 else "them"] * 2]
        clauses = [
            f"{wording[v]} {who} for {own}" for (v, own), who in zip(verdicts, whom, strict=False)
        ]
        said = ", and ".join(clauses) or f"could not be compared with {whom[0]}"
        sentences.append(f"The model {said}.")
    return " ".join(sentences)


def _outcomes(study: Study, group: list[Assessment], judged: list[Assessment]) -> str:
    if len(group) == len(judged) > 1:
        return "both outcomes" if len(group) == 2 else "every outcome"
    return listed(quoted(study, each) for each in group)
