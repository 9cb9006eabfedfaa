"""Model performance, by scikit-learn, scikit-survival, lifelines and statsmodels.

A smooth curve is held to the patients' own steps as closely as so many patients fix them, and an
ROC curve's area to its AUC.
"""

import re

import numpy as np
from scipy.special import expit, logit
from scipy.stats import t
from statsmodels.stats.meta_analysis import combine_effects

from hepafed_server.report.wording import title
from hepafed_shared.analyses.performance.subgroups import age_variable, sex_variable
from hepafed_shared.study.clinical.catalogue import comparators_of
from tests.support import truth
from tests.support.truth.validation import Z, auc, cohort_of, gain, validated

CLOSE = 0.005
"""For AUCs, risks and rates."""
WIDTH = 0.04
"""An interval's ends may be further off by this share of its width."""
WEIGHTED_END = 0.04
"""For the end of a rate's interval under censoring, for which there is no one formula."""
FIT = {"slope": 0.02, "intercept": 0.02, "ratio": 0.02}
MACRO = {"auc": None, "precision": "ppv", "recall": "sensitivity", "f1": "f1"}


def figure(entry, name, found, within=CLOSE, ends=None):
    if name in entry:
        entry[name].near(found[0], within)
        entry[f"{name}_ci"].near(found[1:3], ends or within + WIDTH * (found[2] - found[1]))


def interval(cell, found, within=CLOSE, ends=None):
    """A cell's value and the ends of its interval."""
    ends = ends or within + WIDTH * (found[2] - found[1])
    for number, value, room in zip(cell.numbers, found, (within, ends, ends), strict=False):
        number.near(value, room)


def outcome_of(pooled, cell):
    """Its name. The label may end in "(1 of 2 sites)"."""
    label, answered, _ = re.fullmatch(r"(.*?)(?: \((\d) of (\d) sites\))?", cell.label).groups()
    if answered:
        own = cohort_of(pooled, "external", pooled.named(label))
        cell.near(own.site.nunique(), len(pooled.roles.held_out))
    return pooled.named(label)


def scorer_of(pooled, label):
    names = {title(kind): kind for kind in pooled.study.kinds}
    return (names | {own: name for name, own in comparators_of(pooled.study).items()})[label]


def rows_of(pooled, table):
    for row in table.rows:
        yield row, row["Cohort"].label.lower(), outcome_of(pooled, row["Outcome"])


def models_in(pooled, table):
    for row, cohort, outcome in rows_of(pooled, table):
        yield row, validated(pooled, scorer_of(pooled, row["Model"].label), cohort, outcome)


@truth.results("metrics.*.*.*")
def metrics(pooled, entry, *keys):
    own = validated(pooled, *keys)
    sites = pooled.roles.held_out if keys[1] == "external" else pooled.roles.training
    sites = own.frame.site.nunique() if len(sites) < 3 else len(sites)
    entry.near({"patients": len(own.frame), "events": own.had.sum(), "sites": sites})
    if entry["auc"].value is not None:
        figure(entry, "auc", auc(own.frame, own.kind))
    if "c_index" in entry and entry["c_index"].value is not None:
        figure(entry, "c_index", own.c_index)


@truth.table("auc", "c-index")
def auc_tables(pooled, table):
    for row, cohort, outcome in rows_of(pooled, table):
        frame = cohort_of(pooled, cohort, outcome)
        if table.name == "auc":
            row["Patients"].near(len(frame))
            row["Events"].near(frame.had.sum())
        for kind in (kind for kind in pooled.study.kinds if row[title(kind)].numbers):
            if table.name == "auc":
                interval(row[title(kind)], auc(frame, kind))
            else:
                interval(row[title(kind)], validated(pooled, kind, cohort, outcome).c_index)


@truth.results("classification.*.*.*")
def classification(pooled, entry, *keys):
    own = validated(pooled, *keys)
    entry["threshold"].near(own.threshold)
    if entry["sensitivity"].value is not None:
        cells, rates = own.classification
        entry.near(cells, within=own.censored * (1 + CLOSE * len(own.frame)))
        entry.near(
            {"precision": rates.get("ppv", [0])[0], "recall": rates["sensitivity"][0]}, CLOSE
        )
        for name, found in rates.items():
            figure(entry, name, found, ends=own.censored * WEIGHTED_END)


@truth.table("confusion", "classification")
def classification_tables(pooled, table):
    for row, own in models_in(pooled, table):
        if table.name == "confusion":
            row["Threshold"].near(own.threshold)
        cells, rates = own.classification if row[4].numbers or row[5].numbers else ({}, {})
        for cell, count in (
            zip(row.cells[4:], cells.values(), strict=False) if table.name == "confusion" else ()
        ):
            cell.near(count, within=own.censored * (1 + CLOSE * len(own.frame)))
        for cell, name in zip(
            row.cells[3:], ("sensitivity", "specificity", "ppv", "npv"), strict=False
        ):
            if table.name == "classification" and cell.numbers:
                interval(cell, rates[name], ends=own.censored * WEIGHTED_END)


def averaged(pooled, kind, cohort, outcomes, name):
    each = (validated(pooled, kind, cohort, outcome) for outcome in outcomes)
    return np.mean(
        [
            (own.classification[1][MACRO[name]] if MACRO[name] else auc(own.frame, kind))[0]
            for own in each
        ]
    )


@truth.results("macro.*.*")
def macro(pooled, entry, kind, cohort):
    for name in (name for name in MACRO if entry[name].number):
        outcomes = entry.value.get("averaged_over", {}).get(name, pooled.study.targets)
        entry[name].near(averaged(pooled, kind, cohort, outcomes, name), CLOSE)


@truth.table("macro")
def macro_table(pooled, table):
    shown = {}
    for row in table.rows:
        keys = scorer_of(pooled, row["Model"].label), row["Cohort"].label.lower()
        for name, cell in zip(MACRO, row.cells[3:], strict=True):
            outcomes = shown.setdefault((keys, name), [])
            if row["Outcome"].label != "Macro average":
                outcome = outcome_of(pooled, row["Outcome"])
                outcomes += [outcome] * bool(cell.numbers)
                outcomes = [outcome]
            if cell.numbers:
                cell.near(averaged(pooled, *keys, outcomes, name), within=CLOSE)


def calibration_curve(own, predicted, observed, low=None, high=None):
    """Whether it is right. The spline's knots may differ by a patient's rank."""
    found, room = own.calibration_curve(np.asarray(predicted)), 0.01 + 0.15 / own.rarer**0.5
    shown = [observed] if low is None else [observed, low, high]
    gaps = np.abs(np.array(shown) - found[: len(shown)])
    # Where no event is near, the band is too wide for two fits to agree on its edges.
    vague = found[2] > 5 * found[0]
    gap = max(gaps[0].max(), gaps[:, ~vague].max())
    return gap <= room, f"it is {gap:.3f} from statsmodels' spline, where {room:.3f} is allowed"


def roc_curve(own, rates, hits, scorer=None):
    """Sensitivity is compared within a step's width of each false positive rate."""
    frame, rates = own.frame.dropna(subset=scorer or own.kind), np.asarray(rates)
    room, step = 0.01 + 0.6 / frame.had.sum() ** 0.5, 0.01 + 0.3 / (1 - frame.had).sum() ** 0.5
    gap = np.max(
        [
            own.roc(rates - step, scorer) * (rates > step) - hits,
            hits - own.roc(rates + step, scorer),
        ]
    )
    area = abs(np.trapezoid(hits, rates) - auc(frame, scorer or own.kind)[0])
    return (
        gap <= room and area <= 0.01,
        f"{gap:.3f} from the steps ({room:.3f}); area off by {area:.3f}",
    )


def roc_band(own, rates, low, high):
    """The areas under its edges are further apart than the AUC's ends, but not by far."""
    _, least, most = auc(own.frame, own.kind)
    width = np.trapezoid(np.subtract(high, low), rates) / (most - least)
    return 0.9 <= width <= 2.2, f"it is {width:.2f} times as wide as the AUC's interval"


def decision_curve(own, thresholds, benefit):
    found, errors = own.net_benefit(np.asarray(thresholds))
    gap = (np.abs(benefit - found) - 0.005 - 1.5 * np.maximum.accumulate(errors)).max()
    return gap <= 0, f"it is {gap:.3f} further than 1.5 standard errors from the patients' own"


def decision_band(own, thresholds, low, high):
    found, errors = own.net_benefit(np.asarray(thresholds))
    width = np.mean(np.subtract(high, low)) / (2 * Z * errors.mean())
    held = np.mean((low <= found) & (found <= high))
    return 0.6 <= width <= 1.5 and held >= 0.85, f"{width:.2f} times as wide; holds {held:.0%}"


@truth.results("calibration.*.*.*")
def calibration(pooled, entry, *keys):
    own = validated(pooled, *keys)
    for name, found in own.calibration.items() if entry["brier"].number else ():
        figure(entry, name, found, FIT.get(name, CLOSE))
    if curve := entry["curve"].value:
        entry["curve"].holds(*calibration_curve(own, *curve.values()))


@truth.table("calibration", "observed-expected")
def calibration_tables(pooled, table):
    names = (
        ["slope", "intercept", "brier"]
        if table.name == "calibration"
        else ["observed", "expected", "ratio"]
    )
    for row, own in models_in(pooled, table):
        for cell, name in zip(row.cells[3:], names, strict=True):
            if cell.numbers:
                interval(cell, own.calibration[name], FIT.get(name, CLOSE))


@truth.results("curves.*.*.*")
def curves(pooled, entry, *keys):
    own, drawn = validated(pooled, *keys), entry.value
    entry["roc"].holds(*roc_curve(own, *drawn["roc"]))
    entry["roc_ci"].holds(*roc_band(own, drawn["roc"][0], *drawn["roc_ci"]))
    entry["net_benefit"].holds(*decision_curve(own, *drawn["net_benefit"]))
    entry["net_benefit_ci"].holds(
        *decision_band(own, drawn["net_benefit"][0], *drawn["net_benefit_ci"])
    )
    points = [
        [point["predicted"], point["observed"], *point["observed_ci"]]
        for point in drawn["calibration"]
    ]
    entry["calibration"].holds(*calibration_curve(own, *np.transpose(points)))


@truth.figure("roc*", "calibration*", "decision*")
def panels(pooled, figure):
    checks = {
        "r": (roc_curve, roc_band),
        "c": (calibration_curve, None),
        "d": (decision_curve, decision_band),
    }
    of_line, of_band = checks[figure.name[0]]
    for text in figure.texts:
        text.says(text.label if text.label in comparators_of(pooled.study).values() else "")
    for panel in figure.panels:
        label, cohort, _ = re.fullmatch(r"(.*): (internal|external)(.*)", panel.title).groups()
        outcome, kind = pooled.named(label), pooled.study.model.kind
        first = validated(pooled, kind, cohort, outcome)
        panel.heading.near(first.frame.site.nunique(), len(pooled.roles.held_out))
        for line in panel.lines:
            if line.label == "Treat all":
                line.near(y=(first.calibration["observed"][0] - line.x) / (1 - line.x), within=0.01)
            elif (scorer := scorer_of(pooled, line.label)) in pooled.study.kinds:
                line.holds(*of_line(validated(pooled, scorer, cohort, outcome), line.x, line.y))
            else:
                line.holds(*roc_curve(first, line.x, line.y, scorer))
        for band in panel.bands:
            centre = next(line.y for line in panel.lines if line.series == 0)
            check = (
                of_band(first, band.x, band.low, band.high)
                if of_band
                else calibration_curve(first, band.x, centre, band.low, band.high)
            )
            band.holds(*check)
        for text in panel.texts:
            interval(text, auc(first.frame, kind))


def compared(frame, kind, name, marked):
    """The model's AUC and its gain. A marked row's model has a few more patients, or other ones."""
    room = CLOSE + marked * 0.5 / frame.dropna(subset=name).had.sum()
    return auc(frame.dropna(subset=name), kind), gain(frame, kind, name), room


@truth.results("comparators.*.*.*")
def comparators(pooled, entry, name, cohort, outcome):
    frame = cohort_of(pooled, cohort, outcome)
    if not entry["auc"].number:
        return entry["coverage"].near(1)
    figure(entry, "auc", auc(frame, name))
    entry["coverage"].near(frame[name].notna().mean(), 0.01 + 10 / len(frame))
    for kind, own in entry["models"].parts.items():
        if own["gain"].number:
            model, gained, room = compared(
                frame, kind, name, "differ" in own.value.get("reason", "")
            )
            figure(own, "auc", model, room)
            figure(own, "gain", gained, room)
            p_near(own["gain_p"].number, gained, room)
        elif own["auc"].number:
            figure(own, "auc", auc(frame.dropna(subset=name), kind))
    return None


def p_near(number, gained, room):
    """A P is as close as the gain's own tolerance makes it."""
    number.near(gained[3], min(1, 0.01 + 0.8 * (room - 0.004) * 2 * Z / (gained[2] - gained[1])))


@truth.table("comparators*")
def comparators_table(pooled, table):
    kind = table.name.partition("-")[2] or pooled.study.model.kind
    for row, cohort, outcome in rows_of(pooled, table):
        frame, name = cohort_of(pooled, cohort, outcome), scorer_of(pooled, row["Comparator"].label)
        row["Comparator"].says(row["Comparator"].label)
        if row["Its AUC"].numbers:
            interval(row["Its AUC"], auc(frame, name))
            entry = pooled.completed.results["comparators"][name][cohort][outcome]["models"][kind]
            model, gained, room = compared(frame, kind, name, "differ" in entry.get("reason", ""))
            interval(row["The model"], model, room)
            interval(row["Gain"], gained, room)
            for number in row["P"].numbers:
                p_near(number, gained, room)


def subgroup(pooled, frame, words):
    label, _, level = words.rpartition(": ")
    name = pooled.named(label)
    assert name in (sex_variable(pooled.study), age_variable(pooled.study))
    variable, (side, _, cut) = pooled.study.columns[name], level.partition(" ")
    if variable.type == "category":
        return frame[
            frame[name] == [*map(variable.named, range(len(variable.levels)))].index(level)
        ]
    median = pooled.patients("training").values[name].median()
    if pooled.study.finished:  # Its training rows are gone, and the model has kept their median.
        median = pooled.model.encoding.preprocessing.variables[name].median
    assert abs(float(cut) - median) <= 3.5
    return frame[frame[name] < float(cut) if side == "under" else frame[name] >= float(cut)]


@truth.results("subgroups.*.*.*.*")
def subgroups(pooled, entry, kind, cohort, outcome, words):
    if entry["auc"].number:
        figure(entry, "auc", auc(subgroup(pooled, cohort_of(pooled, cohort, outcome), words), kind))


@truth.table("subgroups")
def subgroups_table(pooled, table):
    for row, cohort, outcome in rows_of(pooled, table):
        frame = subgroup(pooled, cohort_of(pooled, cohort, outcome), row["Subgroup"].label)
        row["Subgroup"].says(row["Subgroup"].label)
        for kind in (kind for kind in pooled.study.kinds if row[title(kind)].numbers):
            interval(row[title(kind)], auc(frame, kind))


def at_site(pooled, kind, outcome, site):
    cohort = "external" if site in pooled.roles.held_out else "internal"
    return auc(cohort_of(pooled, cohort, outcome, site), kind)


def across_sites(pooled, kind, outcome):
    """The pooled AUC, the same with its prediction interval, and I², from the published AUCs."""
    shown = pooled.completed.results["by_site"][kind][outcome]["sites"].values()
    values, lows = np.array([(own["auc"], own["auc_ci"][0]) for own in shown if own["auc_ci"]]).T
    variances = ((values - lows) / Z / (values * (1 - values))) ** 2
    with np.errstate(invalid="ignore"):  # It lets the variance between sites be negative.
        found = combine_effects(logit(values), variances, method_re="dl", use_t=True)
    mean, between, freedom = found.mean_effect_re, found.tau2, len(values) - 1
    error = max(found.sd_eff_w_re, found.sd_eff_w_re_hksj)
    if between < 0:
        mean, between, error = found.mean_effect_fe, 0, found.sd_eff_w_fe
    ends = (
        t.interval(0.95, freedom, mean, error),
        t.interval(0.95, freedom - 1, mean, np.sqrt(between + error**2)),
    )
    return *(list(expit([mean, *own])) for own in ends), max(found.i2, 0)


@truth.results("by_site.*.*")
def by_site(pooled, entry, kind, outcome):
    for site, own in entry["sites"].parts.items():
        figure(own, "auc", at_site(pooled, kind, outcome, site))
    if entry["pooled"]["auc"].number:
        mean, prediction, spread = across_sites(pooled, kind, outcome)
        figure(entry["pooled"], "auc", mean)
        entry["pooled"].near({"auc_pi": prediction[1:], "i_squared": spread}, CLOSE)


def line_of(pooled, kind, outcome, label):
    if label in ("Pooled", "The sites above", "At a new site"):
        mean, prediction, spread = across_sites(pooled, kind, outcome)
        return prediction if label == "At a new site" else [*mean, spread]
    return at_site(pooled, kind, outcome, re.sub(r" \((in|ex)ternal\)$", "", label))


@truth.table("by-site")
def by_site_table(pooled, table):
    for row in table.rows:
        row["Site"].says(row["Site"].label)
        for kind in (kind for kind in pooled.study.kinds if row[title(kind)].numbers):
            found = line_of(pooled, kind, pooled.named(row["Outcome"].label), row["Site"].label)
            row[title(kind)].near(*found, within=CLOSE)


@truth.figure("forest*")
def forest(pooled, figure):
    (panel,) = figure.panels
    labels = {pooled.study.label(name) for name in pooled.study.predicted}

    def found(kind, height):
        above = [
            own
            for at, own in panel.ticks.items()
            if at < height and (own in labels or own.endswith("…"))
        ]
        return line_of(pooled, kind, pooled.named(above[-1]), panel.ticks[round(height)])

    for kind, points, bars in zip(pooled.study.kinds, panel.lines, panel.segments, strict=True):
        truths = np.array([found(kind, height)[:3] for height in points.y]).reshape(-1, 3)
        points.near(x=truths[:, 0], within=CLOSE)
        bars.near(low=truths[:, 1], high=truths[:, 2], within=CLOSE)
    for text in panel.texts:
        text.near(*found(pooled.study.model.kind, text.y), within=CLOSE)
