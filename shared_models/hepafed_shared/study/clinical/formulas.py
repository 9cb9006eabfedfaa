"""The scores' formulas, on arrays. NaN is missing, in the arguments and in the result.

Bilirubin and creatinine are in mg/dL and albumin in g/dL, and sodium in mmol/L.
A graded sign is 0, 1 or 2.
"""

import numpy as np

from hepafed_shared.arrays import Floats

MICROMOLES_OF_BILIRUBIN = 17.104
"""µmol/L for each mg/dL."""


def meld(
    bilirubin: Floats, inr: Floats, creatinine: Floats, dialysis: Floats | float = 0
) -> Floats:
    """MELD as UNOS used it until 2016, in whole points from 6 to 40.

    Values under 1 count as 1. Creatinine counts as 4 above that, and on dialysis.
    """
    creatinine = np.where(np.equal(dialysis, 1), 4, np.clip(creatinine, 1, 4))
    score = 3.78 * np.log(np.maximum(bilirubin, 1)) + 11.2 * np.log(np.maximum(inr, 1))
    return np.asarray(np.minimum(np.floor(score + 9.57 * np.log(creatinine) + 6.43 + 0.5), 40))


def meld_na(points: Floats, sodium: Floats) -> Floats:
    """From MELD's `points`, as the OPTN used it from 2016. Sodium counts only above 11 points,
    and is held within 125 and 137."""
    lack = 137 - np.clip(sodium, 125, 137)
    raised = np.floor(points + lack * (1.32 - 0.033 * points) + 0.5)
    return np.where(points <= 11, points, np.minimum(raised, 40))


def meld_3(
    bilirubin: Floats,
    inr: Floats,
    creatinine: Floats,
    sodium: Floats,
    albumin: Floats,
    female: Floats,
    dialysis: Floats | float = 0,
) -> Floats:
    """MELD 3.0 for adults (Kim and others, 2021), in whole points from 6 to 40.

    Values under 1 count as 1. Creatinine counts as 3 above that, and on dialysis. Sodium is held
    within 125 and 137, and albumin within 1.5 and 3.5.
    """
    liver = np.log(np.maximum(bilirubin, 1))
    kidney = np.log(np.where(np.equal(dialysis, 1), 3, np.clip(creatinine, 1, 3)))
    score = 6 + 1.33 * female + 4.56 * liver + 9.09 * np.log(np.maximum(inr, 1)) + 11.14 * kidney
    score += (137 - np.clip(sodium, 125, 137)) * (0.82 - 0.24 * liver)
    score += (3.5 - np.clip(albumin, 1.5, 3.5)) * (1.85 - 1.83 * kidney)
    return np.asarray(np.clip(np.floor(score + 0.5), 6, 40))


def child_pugh(
    bilirubin: Floats, albumin: Floats, inr: Floats, ascites: Floats, encephalopathy: Floats
) -> Floats:
    """From 5 to 15. Bilirubin earns 2 points from 34 µmol/L, the SI tables' 2 mg/dL, to 3 mg/dL."""
    steps = [
        bilirubin >= 33.99 / MICROMOLES_OF_BILIRUBIN,
        bilirubin > 3,
        albumin <= 3.5,
        albumin < 2.8,
        inr >= 1.7,
        inr > 2.3,
    ]
    points = 5 + np.sum(steps, axis=0) + ascites + encephalopathy
    return np.where(np.isnan(bilirubin + albumin + inr), np.nan, points)


def child_pugh_class(points: Floats) -> Floats:
    """0 for A (5 or 6 points), 1 for B (7 to 9) and 2 for C."""
    return np.where(np.isnan(points), np.nan, np.digitize(points, [7, 10]))


def albi(bilirubin: Floats, albumin: Floats) -> Floats:
    """0.66 log₁₀(bilirubin in µmol/L) − 0.085 (albumin in g/L). Under 1 µmol/L counts as 1."""
    micromoles = np.maximum(bilirubin * MICROMOLES_OF_BILIRUBIN, 1)
    return np.asarray(0.66 * np.log10(micromoles) - 0.85 * albumin)


def baveno_vii(points: Floats, active_bleeding: Floats) -> Floats:
    """1 for high risk: Child-Pugh C, or 8 or 9 points with active bleeding at endoscopy."""
    return np.select([points >= 10, points >= 8, points >= 5], [1.0, active_bleeding, 0.0], np.nan)
