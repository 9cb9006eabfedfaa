"""The flow of patients and the baseline tables, by pandas, SciPy and statsmodels."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from statsmodels.duration.survfunc import CumIncidenceRight

from hepafed_shared.analyses.patients.strata import arm_names, group_names
from hepafed_shared.protocol.held_out import subtractable
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.clinical.eligibility import first_failed, in_words
from hepafed_shared.study.clinical.scores import with_scores
from tests.support import truth

RANK = 0.02
"""How far a quartile's rank may be off."""
RISK = 0.001


def frame(pooled, cohort):
    """Variables, scores, labels, and each outcome's time and status."""
    patients = pooled.patients(cohort)
    table = with_scores(pooled.study, patients.values).join(patients.labels)
    table = table.join(patients.times.add_suffix(" time")).join(
        patients.events.add_suffix(" status")
    )
    return table.assign(arm=patients.treated, site=pooled.site_of(cohort))


def analysed(pooled, cohort, outcome):
    columns = (
        [f"{outcome} time", f"{outcome} status"]
        if pooled.study.outcomes[outcome].timed
        else [outcome]
    )
    return len(frame(pooled, cohort)[columns].dropna())


def flow(pooled):
    rows = pooled.rows
    screened, eligible = len(rows.screened), rows.mask("eligible").sum()
    left = eligible - rows.mask("modelled").sum()
    return {
        "screened": screened,
        "eligible": eligible,
        "excluded": screened - eligible,
        "not_modelled": left,
    }


def excluded_by(pooled, words):
    study = pooled.study
    named = [i for i, name in enumerate(study.eligibility) if in_words(study, name) in words]
    return np.isin(first_failed(study, pooled.rows.screened.values), named).sum()


def sites_in(pooled, cohort):
    held_out = len(pooled.study.validation.held_out)
    return {"external": held_out, "eligible": len(pooled.sites)}.get(
        cohort, len(pooled.sites) - held_out
    )


def arm_of(pooled, table, title):
    """The patients of the arm that a column or a box names."""
    names = sorted(enumerate(arm_names(pooled.study)), key=lambda own: -len(own[1]))
    arm = next((arm for arm, name in names if name in title), None)
    return (table.arm == arm) | (table.arm.isna() & ("nknown" in title))


@truth.results("cohorts.*")
def cohort_sizes(pooled, entry, cohort):
    entry.near({"patients": pooled.rows.mask(cohort).sum(), "sites": sites_in(pooled, cohort)})


@truth.results("flow")
def flow_counts(pooled, entry):
    entry.near(flow(pooled))
    entry["excluded_by"].near({w: excluded_by(pooled, w) for w in entry["excluded_by"].value})


@truth.table("cohorts")
def cohorts(pooled, table):
    for row in table.rows:
        if row["Sites"].text:
            cohort = row[0].text.lower()
            row["Patients"].near(pooled.rows.mask(cohort).sum())
            row["Sites"].near(sites_in(pooled, cohort))
        else:
            outcome = pooled.named(row[0].text.removeprefix("Analysed for "))
            row["Patients"].near(analysed(pooled, cohort, outcome))


@truth.figure("flow")
def flow_diagram(pooled, figure):
    study, counts, everyone = pooled.study, flow(pooled), frame(pooled, "eligible")
    for box in figure.panels[0].texts:
        word, last = box.text.split()[0].rstrip(",").lower(), box.numbers[-1:]
        if word in ("screened", "patients"):
            box.near(len(pooled.sites), counts["screened"])
        elif word in ("eligible", "not"):
            box.near(counts["not_modelled" if word == "not" else word])
        elif word == "excluded":
            truths = [counts["excluded"]] * ("withheld" not in box.text)
            for words in pooled.completed.results["flow"]["excluded_by"]:
                truths += [*_digits(box, words), excluded_by(pooled, words)]
            box.near(*truths)
        elif word == "compared":
            titles = box.text.removeprefix("Compared by treatment").split(": n = ")[:-1]
            titles = [
                title.strip().partition(" ")[2] if i else title for i, title in enumerate(titles)
            ]
            box.near(
                *(x for t in titles for x in (*_digits(box, t), arm_of(pooled, everyone, t).sum()))
            )
        elif word in ("training", "internal", "external"):
            each = [analysed(pooled, word, name) for name in study.predicted]
            box.near(sites_in(pooled, word), pooled.rows.mask(word).sum(), min(each), max(each))
        else:
            box.near(*[number.value for number in box.numbers[:-1]])  # The selection's own values.
            last[0].near(pooled.rows.mask("modelled").sum())


def _digits(cell, words):
    """The numbers within some of the study's own words."""
    found = type(cell)(cell_tally := cell.numbers[0].tally, "", words).numbers
    cell_tally.items[len(cell_tally.items) - len(found) :] = []
    return [number.value for number in found]


@truth.table("baseline-*")
def baseline(pooled, table):
    study = pooled.study
    columns = {
        at: _column(pooled, head)
        for at, head in enumerate(table.columns)
        if at and head.text not in ("SMD", "P")
    }
    compared = [at for at in columns if at + 1 < len(table.columns) and at + 1 not in columns]
    against = {
        at: max(own for own in columns if own < at and own not in compared) for at in compared
    }
    parts = (part for finding in pooled.findings for part in finding.parts)
    raw = next(part for part in parts if getattr(part, "name", "") == table.name)
    titles = [row[0] for row in raw.rows if len(row) > 1]
    names = [*characteristics(study), *study.outcomes]
    if table.name == "baseline-by-group" and not study.description.cuts:
        names.remove(study.description.group_by)
    owners = [names[i - 1] for i in np.cumsum([not title.startswith(" ") for title in titles])]
    for row, title, name in zip(table.rows, titles, owners, strict=True):
        printed = [own for own, of in zip(titles, owners, strict=True) if of == name]
        check, contrast = _checks(study, name, title, printed)
        row[0].near(*_in_title(study, name, row[0]))
        for at, patients in columns.items():
            if row[at].numbers:
                check(row[at], patients)
        for at, first in against.items():
            if row[at + 1].numbers or row[at + 2].numbers:
                smd, p, room = contrast(columns[first], columns[at])
                row[at + 1].near(smd, within=room)
                row[at + 2].near(p, within=room)


def grouped(pooled, title):
    """The eligible patients of the groups that a title lists."""
    study, patients = pooled.study, frame(pooled, "eligible")
    if title == "All patients":
        return patients
    values, cuts = patients[study.description.group_by], study.description.cuts
    level = pd.cut(values, [-np.inf, *cuts, np.inf], right=False, labels=False) if cuts else values
    names = level.map(dict(enumerate(group_names(study)))).fillna("unknown")
    return patients[[f" or {name} or " in f" or {title} or " for name in names]]


def _column(pooled, head):
    title = head.text.rpartition(" (n = ")[0]
    if title == "All patients" or pooled.study.description.group_by:
        patients = grouped(pooled, title)
    elif title.lower() in ("training", "internal", "external"):
        patients = frame(pooled, title.lower())
        two = title == "External" and sites_in(pooled, "external") == 2
        if two or (title == "Training" and subtractable(pooled.study)):
            patients["by site"] = True  # As the table's note says, its risks are the sites' mean.
    else:
        study, patients = pooled.study, frame(pooled, "eligible")
        chosen = arm_of(pooled, patients, title)
        if "risk, " in title:
            outcome = study.comparison.risk_outcome or study.predicted[0]
            head_of = pooled.model.fitted[study.model.kind].heads[study.predicted.index(outcome)]
            high = expit(pooled.log_odds("eligible", outcome)) >= head_of.threshold
            chosen &= high == title.startswith("High")
        patients = patients[chosen]
    head.near(*[number.value for number in head.numbers[:-1]], len(patients))
    return patients


def _in_title(study, name, cell):
    """A level's name may hold digits, and a risk's title ends with its horizon."""
    values = [number.value for number in cell.numbers]
    return [*values[:-1], study.outcomes[name].horizon] if "risk at" in cell.text else values


def _checks(study, name, title, printed):
    """The truth of a row's cells, and of its comparison of two columns."""
    variable = characteristics(study).get(name)

    def values(patients):
        own = name.rpartition("_")[0]
        derived = study.records and name not in study.variables and own in study.columns
        return patients[name][patients[own] == 1] if derived else patients[name]

    def counted(chosen):
        def check(cell, patients):
            count = chosen(values(patients)).sum()
            cell.near(count, count / max(len(patients), 1))

        return check

    if title.startswith((" Missing", " Censored")):
        return counted(pd.isna), None
    if variable is None:
        if "risk at" in title:
            return _risk_checks(study, name)
        return counted(lambda own: own == 1), partial(_of_levels, name, [[0], [1]])
    if variable.type == "category":
        labels = [variable.named(i) for i in range(len(variable.levels))]
        named = {
            t: [i for i, own in enumerate(labels) if f" or {own} or " in f" or{t} or "]
            for t in printed[1:]
        }
        lines = [[0], [1]] if len(labels) == 2 else list(named.values())
        return counted(lambda own: own.isin(named.get(title, [1]))), partial(
            _of_levels, name, lines
        )
    return _number_checks(values, quartiles=title.startswith(" "))


def _of_levels(name, lines, *columns):
    table = np.array([[own[name].isin(line).sum() for own in columns] for line in lines])
    table = table[table.any(axis=1)]
    test = stats.chi2_contingency(table, correction=False)
    p = (
        stats.fisher_exact(table).pvalue
        if len(table) == 2 and test.expected_freq.min() < 5
        else test.pvalue
    )
    shares = (table / table.sum(axis=0))[1:].T
    covariance = sum(np.diag(own) - np.outer(own, own) for own in shares) / 2
    gap = shares[1] - shares[0]
    return np.sqrt(gap @ np.linalg.pinv(covariance) @ gap), p, 0


def _number_checks(values, quartiles):
    def mean(cell, patients):
        own = values(patients)
        cell.near(own.mean(), own.std(), within=1e-4 * own.std())

    def of_means(*columns):
        first, second = (values(own).dropna() for own in columns)
        smd = abs(first.mean() - second.mean()) / np.sqrt((first.var() + second.var()) / 2)
        return smd, stats.ttest_ind(first, second, equal_var=False).pvalue, 1e-4

    def median(cell, patients):
        own = values(patients).dropna()
        for number, share in zip(cell.numbers, (0.5, 0.25, 0.75), strict=True):
            low, high = own.quantile([share - RANK, share + RANK])
            # Where that many are tied, only the rounding of the last digit is left.
            number.near(
                (low + high) / 2, within=(high - low) / 2 - number.rounding + 0.005 * abs(low)
            )

    def of_ranks(*columns):
        test = stats.mannwhitneyu(*(values(own).dropna() for own in columns), method="asymptotic")
        return None, test.pvalue, 0.01

    return (median, of_ranks) if quartiles else (mean, of_means)


def incidence(patients, name, time):
    """The risk by then, its variance, and the ends of its log-log interval."""
    known = patients.dropna(subset=[f"{name} time", f"{name} status"])
    groups = [own for _, own in known.groupby("site")] if "by site" in patients else [known]
    shares = np.array([len(own) / len(known) for own in groups])
    each = (_incidence(own[f"{name} time"], own[f"{name} status"], time) for own in groups)
    risks, variances = np.transpose(list(each))
    risk, variance = shares @ risks, shares**2 @ variances
    if not 0 < risk < 1 - 1e-12:
        return risk, 0.0, risk, risk
    spread = stats.norm.ppf(0.975) * variance**0.5 / -((1 - risk) * np.log(1 - risk))
    return risk, variance, 1 - (1 - risk) ** np.exp(-spread), 1 - (1 - risk) ** np.exp(spread)


def _incidence(times, status, time):
    if not ((status == 1) & (times <= time)).any():
        return 0.0, 0.0
    fit = CumIncidenceRight(np.minimum(times, time), np.where(times > time, 0, status).astype(int))
    return fit.cinc[0][-1], np.nan_to_num(fit.cinc_se[0][-1]) ** 2


def _risk_checks(study, name):
    horizon = study.outcomes[name].horizon

    def check(cell, patients):
        risk, _, low, high = incidence(patients, name, horizon)
        cell.near(risk, low, high, within=RISK)

    def contrast(*columns):
        (first, one, *_), (second, other, *_) = (incidence(own, name, horizon) for own in columns)
        spread = np.sqrt((first * (1 - first) + second * (1 - second)) / 2)
        gap = abs(first - second)
        return gap / spread, 2 * stats.norm.sf(gap / np.sqrt(one + other)), 0.01

    return check, contrast


@truth.table("missing")
def missing_values(pooled, table):
    study, patients = pooled.study, frame(pooled, "eligible")
    names = {
        own.label or name: name for name, own in (characteristics(study) | study.outcomes).items()
    }
    for row in table.rows:
        lacking = patients[names[row[0].text]].isna()
        row["Missing"].near(lacking.sum())
        row["Share"].near(lacking.mean())


@truth.figure("risk-*")
def risks_over_time(pooled, figure):
    name, (curves, counts) = figure.name.removeprefix("risk-"), figure.panels
    for line, interval in zip(curves.lines, curves.bands, strict=True):
        risk, _, low, high = np.transpose(
            [incidence(grouped(pooled, line.label), name, t) for t in line.x]
        )
        line.near(y=risk, within=RISK)
        interval.near(low=low, high=high, within=RISK)
    for count in counts.texts:
        patients = grouped(pooled, curves.lines[round(count.y)].label).dropna(
            subset=f"{name} status"
        )
        count.near((patients[f"{name} time"] >= count.x).sum())
    for text, line in zip(figure.texts, curves.lines, strict=True):
        text.says(line.label)


def needed(pooled, name):
    """An outcome's risk or a supposed one, the two counts of parameters, and Riley's patients."""
    study, patients = pooled.study, frame(pooled, "eligible")
    if name not in study.outcomes:
        risk, seen = float(name), 1
    elif horizon := study.outcomes[name].horizon:
        risk = incidence(patients, name, horizon)[0]
        seen = min(1, (patients[name] == 1).mean() / risk)
    else:
        risk, seen = patients[name].mean(), patients[name].notna().mean()
    levels = sum(len(own.levels) - 1 for own in study.inputs.values() if own.type == "category")
    numbers = sum(own.type == "number" for own in study.inputs.values())
    r2 = 0.15 * (1 - (risk**risk * (1 - risk) ** (1 - risk)) ** 2)
    counts = [levels + numbers, levels + 4 * numbers]
    # At that R², the first criterion asks more than the second.
    sizes = [
        max(p / (-0.1 * np.log(1 - r2 / 0.9)), 1537 * risk * (1 - risk)) / seen for p in counts
    ]
    return risk, counts, sizes


@truth.results("sample_size")
def sample_sizes(pooled, entry):
    for name in entry["outcomes"].value:
        risk, counts, sizes = needed(pooled, name)
        entry["parameters"].near(dict(zip(("linear", "curved"), counts, strict=True)))
        entry["outcomes"][name]["risk"].near(risk, within=RISK)
        entry["outcomes"][name]["patients"].near(
            dict(zip(("linear", "curved"), sizes, strict=True)), relative=0.01
        )


@truth.table("sample-size")
def sample_size_table(pooled, table):
    for row, name in zip(
        table.rows, pooled.completed.results["sample_size"]["outcomes"], strict=True
    ):
        risk, counts, sizes = needed(pooled, name)
        row[0].near(risk)
        row["Risk"].near(risk, within=RISK)
        for head, cell, count, size in zip(
            table.columns[2:], row.cells[2:], counts, sizes, strict=True
        ):
            head.near(count)
            cell.near(size, relative=0.01)
