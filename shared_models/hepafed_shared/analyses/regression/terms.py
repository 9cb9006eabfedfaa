"""What a regression's published coefficients are called."""

import re
from dataclasses import dataclass
from itertools import product

import numpy as np

from hepafed_shared.analyses.patients.strata import arm_names
from hepafed_shared.analyses.regression.design import Block, Covariate, Design, Factor
from hepafed_shared.analyses.regression.sample import TREATMENT, variables_of
from hepafed_shared.disclosure.gate import Label, Measure
from hepafed_shared.study.columns import Category, Number, either
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class Term:
    name: Label
    """Its key in the results: "age", "cause=HBV", "age'" in a spline, or "age:cause=HBV"."""
    variables: tuple[Label, ...]
    subject: Label
    """For a reader: "Cause: HBV or other"."""
    title: Label
    """With what a ratio is for: "Cause: HBV or other vs HCV", or "Age, per 10 years"."""
    per: Measure = 1.0
    """The step in a number that the title names. The coefficient is for a step of 1."""

    @classmethod
    def whole(cls, study: Study, *variables: str) -> "Term":
        """For a covariate or an interaction that has no coefficient."""
        title = " × ".join(variables_of(study)[name].label or name for name in variables)
        return cls(":".join(variables), variables, title, title)


def level_term(study: Study, name: str, level: int) -> str:
    variable = variables_of(study)[name]
    assert isinstance(variable, Category)
    own = variable.levels[level]
    return f"{name}={str(own).lower() if isinstance(own, bool) else own}"


def terms_of(study: Study, design: Design) -> list[Term]:
    return [term for block in design.blocks for term in _of_block(study, block)]


def _of_block(study: Study, block: Block) -> list[Term]:
    own = [_of_covariate(study, part) for part in block.parts]
    if len(own) == 1:
        return own[0]
    first, second = (terms[: part.cells - 1] for terms, part in zip(own, block.parts, strict=True))
    return [
        Term(
            f"{a.name}:{b.name}",
            a.variables + b.variables,
            f"{a.subject} × {b.subject}",
            f"({a.title}) × ({b.title})",
            a.per * b.per,
        )
        for a, b in product(first, second)
    ]


def _of_covariate(study: Study, covariate: Covariate) -> list[Term]:
    name = covariate.variable
    variable = variables_of(study)[name]
    label = variable.label or name
    if isinstance(covariate, Factor):
        assert isinstance(variable, Category)
        against, terms = _levels(variable, covariate, covariate.reference), []
        for code in covariate.compared:
            subject = f"{label}: {_levels(variable, covariate, code)}"
            title = " vs ".join(arm_names(study)[::-1]) if name == TREATMENT else None
            key = level_term(study, name, covariate.leads[code])
            terms.append(Term(key, (name,), subject, title or f"{subject} vs {against}"))
        return terms
    assert isinstance(variable, Number)
    width = variable.range[1] - variable.range[0]
    per = float(10.0 ** np.floor(np.log10(width / 10.5)))
    per = max(per, 1.0) if width > 2 else per
    step = f"{per:g} {variable.unit or ''}".replace(" 10^", " × 10^").strip()
    step = re.sub(r"^(1 (hour|day|week|month|year))s$", r"\1", step)
    primes = ["'" * count for count in range(covariate.width)]
    return [Term(name + p, (name,), label + p, f"{label}{p}, per {step}", per) for p in primes]


def _levels(variable: Category, factor: Factor, code: int) -> str:
    order = sorted(range(len(factor.codes)), key=lambda level: level != factor.leads[code])
    return either(variable.named(level) for level in order if factor.codes[level] == code)
