import numpy as np
import pytest

from tests.support.performance import OWN, evaluate, scored_frame


def blurred(column, by):
    return lambda frame: frame[column] + np.random.default_rng(3).normal(0, by, len(frame))


@pytest.mark.parametrize(
    ("change", "said", "unsaid"),
    [
        ({"logistic": blurred(OWN, 0.05)}, "regression did about as well", "did worse"),
        ({"logistic": blurred(OWN, 0.05)}, "no reason to prefer AI-AVB", "did better"),
        ({"logistic": lambda f: f[OWN]}, "regression did about as well", "withheld"),
        ({OWN: lambda f: f[OWN] + 4}, "Some figures are withheld", "noise"),
        ({"logistic": blurred(OWN, 3)}, "regression did worse", "no reason"),
        ({OWN: blurred(OWN, 3)}, "regression did better", "about as well"),
        ({OWN: lambda f: -f[OWN]}, "not clearly better than chance", "beat ALBI"),
        ({OWN: lambda f: -f[OWN]}, "The model lost to ALBI for “death”.", "beat"),
        ({"albumin": 30.0}, "The model beat ALBI for “death”.", "lost to"),
        ({OWN: lambda f: f[OWN] + 1}, "predicted risks were too high", "too low"),
        ({OWN: lambda f: f[OWN] / 3 - 1}, "too close together", "too extreme"),
    ],
)
def test_the_opening_follows_the_figures(change, said, unsaid):
    findings, _ = evaluate(scored_frame(800).assign(**change))
    opening = " ".join(finding.headline for finding in findings)
    assert said in opening
    assert unsaid not in opening
