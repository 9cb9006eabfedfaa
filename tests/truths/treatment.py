"""The treatment comparison, against lifelines and statsmodels on the pooled patients."""

from functools import cache

import numpy as np
import pandas as pd
import statsmodels.api as sm
from lifelines import CoxPHFitter
from lifelines.statistics import logrank_test
from scipy.special import logit
from scipy.stats import chi2_contingency, fisher_exact, norm, rankdata
from statsmodels.duration.survfunc import CumIncidenceRight
from statsmodels.stats.proportion import confint_proportions_2indep

from hepafed_shared.analyses.patients.strata import GROUPS, arm_names
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.clinical.scores import with_scores
from hepafed_shared.study.columns import Category
from tests.support import truth

GROUP = {title: group for group, title in GROUPS.items()}
KINDS = {"Crude": "", "Adjusted": "adjusted_", "Weighted": "weighted_"}
RATIO = 0.1
"""How far a log ratio, or an end of its interval, may be from the truth, in standard errors."""
RISK = 0.015


@cache
def patients(pooled, outcome, group):
    study, own = pooled.study, pooled.patients("eligible")
    rows = with_scores(study, own.values).assign(arm=own.treated, label=own.labels[outcome])
    end = study.comparison.follow_up if outcome in study.comparison.outcomes else np.inf
    status = own.events[outcome].mask(own.times[outcome] > end, 0)
    rows = rows.assign(time=own.times[outcome].clip(upper=end), status=status, event=status == 1)
    if group != "all":
        risk = study.comparison.risk_outcome or study.predicted[0]
        head = pooled.model.fitted[study.model.kind].heads[study.predicted.index(risk)]
        high = pooled.log_odds("eligible", risk) >= logit(head.threshold)
        rows = rows[high == (group == "high_risk")]
    return rows.dropna(subset=["arm", *["time", "status"] * study.outcomes[outcome].timed])


@cache
def complete(pooled, outcome, group):
    """The complete rows with their weights, and their design. Its columns are named as the report
    names them, so each level is taken as the report says that it was merged."""
    known, names = characteristics(pooled.study), pooled.study.comparison.adjust_for
    rows = patients(pooled, outcome, group).dropna(subset=list(names))
    design = {}
    for name in names:
        label = known[name].label or name
        if not isinstance(known[name], Category):
            design[label] = rows[name]
        for title in _titles(pooled, outcome, group):
            if title.startswith(f"{label}: "):
                design[title.partition(" vs ")[0]] = _column(
                    pooled, rows, title.partition(" vs ")[0]
                )
    design = pd.DataFrame(design).astype(float)
    scaled = (design - design.mean()) / design.std()
    chance = sm.Logit(rows.arm, sm.add_constant(scaled)).fit(disp=0).predict().clip(0.01, 0.99)
    share = rows.arm.mean()
    weights = np.where(rows.arm == 1, share / chance, (1 - share) / (1 - chance))
    return rows.assign(weight=weights), design


def _titles(pooled, outcome, group):
    parts = [part for finding in pooled.findings for part in finding.parts]
    table = next(
        p for p in parts if getattr(p, "name", "") in (f"cox-{outcome}", f"logistic-{outcome}")
    )
    heading = None
    for title, *cells in table.rows:
        heading = heading if cells else title
        if cells and heading == GROUPS[group]:
            yield title.strip()


def _column(pooled, rows, subject):
    for name, variable in characteristics(pooled.study).items():
        label, _, levels = subject.partition(": ")
        if subject == (variable.label or name):
            return rows[name]
        if label == (variable.label or name) and isinstance(variable, Category):
            named = [f" or {variable.named(at)} or " for at in range(len(variable.levels))]
            return rows[name].isin(
                [at for at, own in enumerate(named) if own in f" or {levels} or "]
            )
    raise KeyError(subject)


def _fit(pooled, outcome, rows, design, weighted=False):
    """Each column's log ratio and standard error."""
    scale = design.std()
    scaled = (design - design.mean()) / scale
    if pooled.study.outcomes[outcome].timed:
        more = {"weights_col": "weight", "robust": True} if weighted else {}
        table = scaled.join(rows[["time", "event", *["weight"] * weighted]])
        fit = CoxPHFitter().fit(table, "time", "event", fit_options={"step_size": 0.5}, **more)
        values, errors = fit.params_, fit.standard_errors_
    else:
        weights = rows.weight if weighted else None
        model = sm.GLM(
            rows.label,
            sm.add_constant(scaled),
            sm.families.Binomial(),
            var_weights=weights,
            missing="drop",
        )
        fit = model.fit(cov_type="HC0" if weighted else "nonrobust")
        values, errors = fit.params, fit.bse
    return {name: (values[name] / scale[name], errors[name] / scale[name]) for name in design}


@cache
def fitted(pooled, outcome, group, kind, variable=None):
    if not kind:
        rows = patients(pooled, outcome, group)
        return _fit(pooled, outcome, rows, rows[["arm"]])
    rows, design = complete(pooled, outcome, group)
    if variable:
        return _fit(
            pooled, outcome, rows, design[[c for c in design if c.partition(": ")[0] == variable]]
        )
    design = rows[["arm"]] if kind == "weighted_" else design.join(rows.arm)
    return _fit(pooled, outcome, rows, design, kind == "weighted_")


def ratio_near(numbers, value, error):
    for number, z in zip(numbers, (0, -1.96, 1.96), strict=False):
        number.near(np.exp(value + z * error), relative=np.expm1(RATIO * error) + 1e-3)


def p_near(numbers, z):
    """As near as a tenth of a standard error allows."""
    p, most = 2 * norm.sf(abs(z)), 2 * norm.sf(max(abs(z) * 0.98 - RATIO, 0))
    for number in numbers:
        number.near(p, within=most - p)


@cache
def log_rank_z(pooled, outcome, group):
    first, second = (own for _, own in patients(pooled, outcome, group).groupby("arm"))
    return logrank_test(first.time, second.time, first.event, second.event).test_statistic ** 0.5


@cache
def trend_z(pooled, outcome, group, kind):
    """Grambsch and Therneau's, with tied events given their mean rank."""
    rows = patients(pooled, outcome, group)
    rows, design = complete(pooled, outcome, group) if kind else (rows, rows[[]])
    design = design.join(rows.arm)
    values = [value for value, _ in fitted(pooled, outcome, group, kind).values()]
    x = (design - design.mean()).to_numpy()
    risk, time, event = np.exp(x @ values), rows.time.to_numpy(), rows.event.to_numpy()
    weights = (time >= time[event, None]) * risk
    weights /= weights.sum(axis=1, keepdims=True)
    means = weights @ x
    covariance = np.linalg.inv((x.T * weights.sum(axis=0)) @ x - means.T @ means)
    ranks = rankdata(time[event])
    ranks = (ranks - ranks.mean()) / np.arange(len(ranks)).std()
    return (covariance @ (ranks @ (x[event] - means)))[-1] / covariance[-1, -1] ** 0.5


def incidence(pooled, outcome, group, arm, times):
    """The risk, the ends of its log-log interval, and its standard error."""
    rows = patients(pooled, outcome, group).query(f"arm == {arm}")
    assert (rows.time >= max(times)).any(), "drawn past the last patient"
    found = CumIncidenceRight(rows.time, rows.status)
    at = np.searchsorted(found.times, times, "right")
    risk, error = (np.r_[0, own[0]][at] for own in (found.cinc, found.cinc_se))
    free = np.clip(1 - risk, 1e-12, 1 - 1e-12)
    spread = np.exp(1.96 * error / (free * -np.log(free)))
    return risk, 1 - free ** (1 / spread), 1 - free**spread, error


def at_risk(pooled, outcome, group, arm, time):
    rows = patients(pooled, outcome, group)
    return ((rows.arm == arm) & (rows.time >= time)).sum()


@truth.results("comparison.*.*")
def results(pooled, entry, outcome, group):
    for kind in KINDS.values():
        for key in (f"{kind}hazard_ratio", f"{kind}odds_ratio"):
            if entry.value.get(key):
                numbers = [*entry[key].numbers(), *entry[f"{key}_ci"].numbers()]
                ratio_near(numbers, *fitted(pooled, outcome, group, kind)["arm"])
        if entry.value.get(key := f"{kind}proportional_hazards_p") is not None:
            p_near(entry[key].numbers(), trend_z(pooled, outcome, group, kind))
    if entry.value["log_rank_p"] is not None:
        p_near(entry["log_rank_p"].numbers(), log_rank_z(pooled, outcome, group))
    for arm, name in enumerate(("reference", "treated")):
        if own := entry.value.get("curves", {}).get(name):
            curve = entry["curves"][name]
            risks, low, high, _ = incidence(pooled, outcome, group, arm, own["times"])
            curve.near({"times": own["times"], "risks": risks, "low": low, "high": high}, RISK)
            times = own["at_risk"]["times"]
            counts = [at_risk(pooled, outcome, group, arm, time) for time in times]
            curve["at_risk"].near({"times": times, "patients": counts})


def _rows(pooled, table):
    for heading in table.headings:
        heading.says(heading.label)
    for column in table.columns:  # An arm's name may hold its code.
        column.says(column.label)
    return [(row, pooled.named(row.heading), GROUP.get(row[0].label)) for row in table.rows]


@truth.table("hazard-ratios")
def hazard_ratios(pooled, table):
    for row, outcome, group in _rows(pooled, table):
        for column, kind in KINDS.items():
            if row[column].numbers and group:
                ratio_near(row[column].numbers, *fitted(pooled, outcome, group, kind)["arm"])
            elif row[column].numbers:
                (a, b), (c, d) = (fitted(pooled, outcome, g, kind)["arm"] for g in list(GROUPS)[1:])
                p_near(row[column].numbers, (a - c) / np.hypot(b, d))
        if group:
            for arm, own in patients(pooled, outcome, group).groupby("arm"):
                row[1 + int(arm)].near(own.event.sum(), len(own))
            if row["Log-rank"].numbers:
                p_near(row["Log-rank"].numbers, log_rank_z(pooled, outcome, group))


@truth.table("proportional-hazards")
def proportional_hazards(pooled, table):
    for row, outcome, group in _rows(pooled, table):
        for column in ("Crude", "Adjusted"):
            if row[column].numbers:
                p_near(row[column].numbers, trend_z(pooled, outcome, group, KINDS[column]))


@truth.table("cox-*", "logistic-*")
def regressions(pooled, table):
    outcome, treatment = table.name.partition("-")[2], " vs ".join(arm_names(pooled.study)[::-1])
    for row in table.rows:
        title, group = row[0].label, GROUP[row.heading]
        row[0].says(title)
        name, _, step = (
            title.partition(" vs ")[0].rpartition(", per ")
            if ", per " in title
            else (title.partition(" vs ")[0], "", "1")
        )
        fits = [("adjusted_", name.partition(": ")[0]), ("adjusted_", None)]
        if title == treatment:
            name, fits = "arm", [("", None), ("adjusted_", None)]
        for at, fit in zip((1, 3), fits, strict=True):
            if row[at].numbers:
                value, error = np.array(fitted(pooled, outcome, group, *fit)[name]) * float(
                    step.split()[0]
                )
                ratio_near(row[at].numbers, value, error)
                p_near(row[at + 1].numbers, value / error)


def differences(pooled, group, subject):
    """Before and after weighting, and how far the blur may move the first."""
    rows, _ = complete(pooled, pooled.study.comparison.outcomes[0], group)
    arms = [own for _, own in rows.assign(x=_column(pooled, rows, subject) * 1.0).groupby("arm")]
    spread = np.sqrt(np.mean([own.x.var() for own in arms]))
    before = np.diff([own.x.mean() for own in arms])[0] / spread
    after = np.diff([np.average(own.x, weights=own.weight) for own in arms])[0] / spread
    blur = 2 / np.sqrt(len(rows)) * np.sqrt(sum(1 / len(own) for own in arms))
    return before, after, 0.005 + 4 * blur


@truth.table("balance")
def balance(pooled, table):
    for row in table.rows:
        row[0].says(row[0].label)
        for at in range(1, len(table.columns), 2):
            if row[at].numbers:
                group = GROUP[table.columns[at].text.partition(",")[0]]
                before, after, room = differences(pooled, group, row[0].label)
                row[at].near(before, within=room)
                row[at + 1].near(after, within=0.01)


@truth.figure("balance")
def balance_figure(pooled, figure):
    parts = [part for finding in pooled.findings for part in finding.parts]
    table = next(
        part for part in parts if getattr(part, "name", "") == "balance" and hasattr(part, "rows")
    )
    for panel in figure.panels:
        for at, line in enumerate(panel.lines):
            found = np.array(
                [differences(pooled, GROUP[panel.title], table.rows[int(y)][0]) for y in line.y]
            )
            line.near(x=abs(found[:, at]), within=0.015 if at else 0.005 + found[0, 2])


@truth.figure("kaplan-meier-*")
def curves(pooled, figure):
    outcome = figure.name.removeprefix("kaplan-meier-")
    for text in figure.texts:
        text.says(text.label)
    for panel, below in zip(figure.panels[::2], figure.panels[1::2], strict=True):
        group = GROUP[panel.title]
        for line, band in zip(panel.lines, panel.bands, strict=True):
            arm = arm_names(pooled.study).index(line.label)
            risk, low, high, _ = 100 * np.array(incidence(pooled, outcome, group, arm, line.x))
            line.near(y=risk, within=100 * RISK)
            band.near(low=low, high=high, within=100 * RISK)
        for text in panel.texts:
            p_near(text.numbers, log_rank_z(pooled, outcome, group))
        for text in below.texts:
            text.near(at_risk(pooled, outcome, group, int(text.y), text.x))


@truth.table("adverse-events")
def other_outcomes(pooled, table):
    for row, outcome, group in _rows(pooled, table):
        if not row[3].numbers:
            continue
        if horizon := pooled.study.outcomes[outcome].horizon:
            first, second = (
                np.ravel(incidence(pooled, outcome, group, arm, [horizon])) for arm in range(2)
            )
            row[1].near(*first, within=0.002)
            row[2].near(*second, within=0.002)
            gap, error = second[0] - first[0], np.hypot(first[3], second[3])
            row[3].near(*100 * (gap + error * np.array([0, -1.96, 1.96])), within=0.2 + 25 * error)
            p_near(row[4].numbers, gap / error)
            continue
        rows = patients(pooled, outcome, group)
        rows = rows if row[1].label != row[1].text else rows.dropna(subset="label")
        counts = rows.groupby("arm").label.agg(["sum", "size"]).to_numpy()
        for cell, (events, size) in zip(row.cells[1:3], counts, strict=True):
            cell.near(events, events / size)
        gap = np.diff(counts[:, 0] / counts[:, 1])[0]
        row[3].near(
            *100 * np.r_[gap, confint_proportions_2indep(*counts[::-1].ravel(), method="newcomb")]
        )
        cells = np.c_[counts[:, 0], counts[:, 1] - counts[:, 0]]
        if row[4].numbers:
            test = chi2_contingency(cells, correction=False)
            row[4].near((fisher_exact(cells) if test.expected_freq.min() < 5 else test).pvalue)
