"""The report's section on the study's [regressions]."""

import math
from functools import partial
from typing import Any

import numpy as np

from hepafed_server.report.drawing import GUIDE, Canvas, band, fitted, panels, series
from hepafed_server.report.findings import Figure, Finding, Part, Section, Table
from hepafed_server.report.ratios import duration, ratio, significant, with_ends
from hepafed_server.report.wording import Footnotes, listed, number, p_value
from hepafed_shared.analyses.regression.analysis import RegressionResult, Results, Spline
from hepafed_shared.analyses.regression.neighbours import imputes
from hepafed_shared.analyses.regression.sample import family_of, variables_of
from hepafed_shared.analyses.regression.terms import Term
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.regressions import Regression
from hepafed_shared.study.schema import Study

_EFFECTS = {"logistic": "odds ratio", "cox": "hazard ratio", "linear": "difference"}
_MOST_IN_THE_OPENING = 4


def write(study: Study, roles: Roles, found: Results) -> list[Finding]:
    parts, results, opening = list[Part](), dict[str, Any](), []
    for name, result in found.items():
        own = _Regression(study, name, study.regressions[name])
        if isinstance(result, Absent):
            parts.append(f"{own.title}: {result.reason}.")
            opening.append(f"{own.title}: {result.reason}.")
            results[name] = own.described | {"terms": None, "reason": result.reason}
        else:
            parts += [own.method(result), own.table(result), *own.figures(result)]
            opening.append(own.headline(result))
            results[name] = own.results(result)
    return [Finding("Regressions", parts, {"regressions": results}, "\n".join(opening))]


def _digits(value: float) -> str:
    """Three significant ones."""
    return number(
        value, min(12, max(0, 2 - math.floor(math.log10(abs(significant(value, 3)) or 1))))
    )


class _Regression:
    def __init__(self, study: Study, name: str, model: Regression) -> None:
        self.study, self.name, self.model = study, name, model
        self.family = family_of(study, model.outcome)
        self.competes = self.family == "cox" and study.outcomes[model.outcome].competes
        self.effect = "cause-specific " * self.competes + _EFFECTS[self.family]
        self.kind = f"{self.family.capitalize()} regression of “{self._label(model.outcome)}”"
        self.title = f"{self.kind} ({model.label or name})"
        missing = "impute" if imputes(study, model) else "complete"
        self.described = {"family": self.family, "outcome": model.outcome, "missing": missing}

    def _label(self, name: str) -> str:
        return (variables_of(self.study).get(name) or self.study.outcomes[name]).label or name

    def _shown(self, found: Estimate, per: float = 1.0) -> str:
        own = found.scaled(per)
        if self.family != "linear":
            return ratio(own)
        return "{} ({} to {})".format(*map(_digits, (own.value, *(own.interval or ()))))

    def _size(self, result: RegressionResult) -> str:
        own = result.patients
        text = (
            f"about {own.about:,.0f}" if isinstance(own.analysed, Absent) else f"{own.analysed:,}"
        )
        return f"{text} patients" + (
            f" with about {own.events_about:,.0f} events" if own.events_about else ""
        )

    def _under(self, bound: float) -> str:
        least = bound - 2 * self.study.privacy.min_cell
        return f"From {least:,.0f} to {bound - 1:,.0f}" if least else f"Fewer than {bound:,.0f}"

    def headline(self, result: RegressionResult) -> str:
        text, clear = f"{self.title}, in {self._size(result)}.", []
        for own in result.coefficients:
            name, *other = own.term.variables
            simple = (
                not other
                and name not in result.knots
                and not any(name in pair for pair in self.model.interactions)
            )
            if simple and isinstance(own.estimate, Estimate) and (own.estimate.p or 0) < 0.05:
                clear.append(f"{own.term.title}: {self._shown(own.estimate, own.term.per)}")
        if not clear:
            return f"{text} Its table has each {self.effect}."
        more = "; and others in its table" * (len(clear) > _MOST_IN_THE_OPENING)
        first = "; ".join(clear[:_MOST_IN_THE_OPENING])
        return f"{text} The {self.effect}s with P < 0.05 were these. {first}{more}."

    def method(self, result: RegressionResult) -> str:
        model, own, cox = self.model, result.patients, self.family == "cox"
        text = [f"{self.title}. It is fitted to {self._size(result)}, from all sites."]
        if cox and model.follow_up:
            text.append(f"Follow-up is censored at {duration(self.study, model.follow_up)}.")
        elif cox:
            text.append(
                "It uses all of the follow-up, and not only that up to the outcome's horizon."
            )
        if self.competes:
            text.append("A patient with a competing event leaves the risk set then.")
        if model.adjust_for_site:
            text.append(f"Each site has its own {'baseline hazard' if cox else 'intercept'}.")
        lacked = "the outcome" if imputes(self.study, model) else "the outcome or a covariate"
        if self.study.private:
            text.append(
                f"Patients who lack {lacked} are left out. The intervals include the privacy noise."
            )
        elif own.left_out_under:
            text.append(
                f"{self._under(own.left_out_under)} eligible patients lack {lacked}, and are "
                "left out."
            )
        if own.imputed_under:
            text.append(f"{self._under(own.imputed_under)} of those analysed lack a covariate.")
        elif not (self.study.private or own.left_out_under):
            text.append("No value is missing.")
        if own.imputed:
            text.append(
                f"Missing values of {listed(map(self._label, own.imputed))} are imputed "
                f"{model.imputations} times from a pooled normal model of the covariates and the "
                "outcome, and the fits are combined by Rubin's rules. This assumes that they are "
                "missing at random."
            )
        if own.filled:
            text.append(
                f"Too few patients lack {listed(map(self._label, own.filled))} for a model of "
                "their values, so they get the median or the commonest level."
            )
        return " ".join(text)

    def table(self, result: RegressionResult) -> Table:
        notes, rows, linear = Footnotes(), [], self.family == "linear"
        tested = any(own.proportional is not None for own in result.coefficients)

        def row(title: str, found: Estimate | Absent, per: float | None, *more: str) -> list[str]:
            if isinstance(found, Absent):
                return [title, notes.cell(found), "", "", *more]
            own = found.scaled(per or 1)
            coefficient = f"{_digits(own.value)} ({_digits(own.error or 0)})"
            return [
                title,
                self._shown(own) if per or linear else "",
                coefficient,
                p_value(own),
                *more,
            ]

        if result.intercept:
            rows.append(row("Intercept", result.intercept, None, *[""] * tested))
        for own, following in zip(
            result.coefficients, [*result.coefficients[1:], None], strict=False
        ):
            term, key = own.term, ":".join(own.term.variables)
            per = (
                term.per if linear or key not in result.knots else None
            )  # A curve has no one ratio.
            title = term.title if per else term.subject
            rows.append(row(title, own.estimate, per, *[p_value(own.proportional)] * tested))
            if key in result.tests and not (
                following and following.term.variables == term.variables
            ):
                whole = Term.whole(self.study, *term.variables).title
                rows.append(
                    [f" {whole}: all terms", "", "", p_value(result.tests[key]), *[""] * tested]
                )
        if result.proportional is not None:
            rows.append(["All covariates", "", "", "", p_value(result.proportional)][: 4 + tested])
        columns = ["Term", f"{self.effect.capitalize()} (95% interval)", "Coefficient (SE)", "P"]
        return Table(
            f"regression-{self.name}",
            self.title,
            columns + ["P, proportional hazards"] * tested,
            rows,
            notes.under(self._note(result, tested)),
        )

    def _note(self, result: RegressionResult, tested: bool) -> str:
        note = ["Each effect is adjusted for all the others."]
        if result.merged:
            note.append("Levels that few or no patients have are merged with another.")
        if self.model.interactions:
            note.append(
                "A covariate that is in an interaction has its effect given where the other is 0 "
                "or at its reference level."
            )
        for name, knots in result.knots.items():
            note.append(
                f"{self._label(name)} is a restricted cubic spline with knots at "
                f"{listed(f'{knot:g}' for knot in knots)}."
            )
        if result.knots:
            note.append("Primes mark a spline's curved terms, which are Harrell's.")
        if straight := [name for name in self.model.splines if name not in result.knots]:
            note.append(
                f"Too few values or events for a spline: {listed(map(self._label, straight))}."
            )
        if tested:
            note.append(
                "A small P in the last column says that the ratio changes with time (Grambsch and "
                "Therneau's test, on the rank of the time)."
            )
        return " ".join(note)

    def figures(self, result: RegressionResult) -> list[Figure]:
        if not result.splines:
            return []
        count = len(result.splines)
        size = min(9.0, 1.5 + 3.2 * count), 3.0 * -(-count // 3)
        note = "Against the median, between the outer knots, with pointwise 95% bands."
        return [
            Figure(
                f"regression-{self.name}-splines",
                f"Curves: {self.title}",
                partial(self._draw, result.splines),
                note,
                size,
            )
        ]

    def _draw(self, splines: dict[str, Spline], figure: Canvas) -> None:
        plots = panels(figure, [self._label(name) for name in splines])
        for axes, (name, spline) in zip(plots, splines.items(), strict=True):
            linear, unit = (
                self.family == "linear",
                getattr(variables_of(self.study)[name], "unit", None),
            )
            value, low, high = spline.effects if linear else np.exp(spline.effects.clip(-50, 50))
            axes.axhline(0 if linear else 1, **GUIDE)
            band(axes, spline.values, low, high, 0)
            axes.plot(spline.values, value, **series(0))
            axes.set(
                xlabel=fitted(", ".join(filter(None, [self._label(name), unit]))),
                ylabel=self.effect.capitalize(),
            )
            if not linear and high.max() > 6 * low.min():
                axes.set_yscale("log", base=2)
                axes.yaxis.set_major_formatter("{x:g}")

    def results(self, result: RegressionResult) -> dict[str, Any]:
        own, terms = result.patients, {}
        for each in result.coefficients:
            test = (
                {}
                if each.proportional is None
                else {"proportional_hazards_p": significant(each.proportional)}
            )
            terms[each.term.name] = self._entry(each.estimate) | test
        for name, into in result.merged.items():
            terms[name] = self._entry(Absent(f"withheld: too few patients, so merged with {into}"))
        withheld = (
            {"patients_reason": own.analysed.reason} if isinstance(own.analysed, Absent) else {}
        )
        found: dict[str, Any] = self.described | {
            "patients": None if withheld else own.analysed,
            **withheld,
        }
        found |= {
            "patients_about": own.about,
            "events_about": own.events_about,
            "imputed": own.imputed,
            "filled": own.filled,
            "intercept": result.intercept and self._entry(result.intercept),
            "terms": terms,
            "joint_p": {name: significant(p) for name, p in result.tests.items()},
            "knots": {name: knots.tolist() for name, knots in result.knots.items()},
        }
        return found | (
            {}
            if result.proportional is None
            else {"proportional_hazards_p": significant(result.proportional)}
        )

    def _entry(self, found: Estimate | Absent) -> dict[str, Any]:
        keys = ["estimate", "se", "p", "ci", *["ratio", "ratio_ci"] * (self.family != "linear")]
        if isinstance(found, Absent):
            return dict.fromkeys(keys) | {"reason": found.reason}
        value, *ends = with_ends(found)
        figures = found.value, found.error, found.p, found.interval, value, ends
        rounded = np.vectorize(partial(significant, digits=8))
        return {key: rounded(own).tolist() for key, own in zip(keys, figures, strict=False)}


SECTION = Section(write, 35)
