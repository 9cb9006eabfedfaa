"""Public tables as studies: those of examples/, and further ones that come with Python packages.

The further ones name no hospital. Their rows are dealt to twelve sites, and four are held out.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w
from lifelines.datasets import load_gbsg2
from sklearn.datasets import load_breast_cancer
from sksurv.datasets import load_flchain
from statsmodels.datasets import fair, randhie

DATA = Path(os.environ["HEPAFED_DATA"])
EXAMPLES = Path(__file__).parents[1] / "examples"


def _further(name: str) -> pd.DataFrame:
    """The outcome is `y`. With a `time` in days, it is that of five years."""
    match name:
        case "gbsg2":
            return load_gbsg2().rename(columns={"cens": "y"})
        case "flchain":
            x, y = load_flchain()
            x = x.drop(columns=["chapter", "sample.yr", "flc.grp"])
            return x.assign(y=y["death"].astype(int), time=y["futime"])
        case "wdbc":
            frame = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "y"})
            return frame.rename(columns=lambda name: name.replace(" ", "_"))
        case "fair":
            frame = fair.load_pandas().data
            return frame.assign(y=(frame.pop("affairs") > 0).astype(int))
        case "randhie":
            frame = randhie.load_pandas().data
            return frame.assign(y=(frame.pop("mdvis") > 2).astype(int))
    raise SystemExit(f"There is no table {name!r}.")


def table(name: str, scratch: Path) -> tuple[Path, Path]:
    """The study file and the data file."""
    if (example := EXAMPLES / f"{name}.toml").exists():
        return example, DATA / f"{name}.csv"
    frame = _further(name)
    variables = {
        name: {"type": "number", "range": [float(min(0, 2 * own.min())), float(2 * own.max())]}
        if pd.api.types.is_numeric_dtype(own) and own.nunique() > 2
        else {"type": "category", "levels": sorted(own.dropna().convert_dtypes().unique().tolist())}
        for name, own in frame.drop(columns=["y", "time"], errors="ignore").items()
    }
    outcome = {"column": "y", "positive": [1], "negative": [0]}
    document = {
        "name": name,
        "data": {"site_column": "site"},
        "validation": {"held_out": ["s0", "s1", "s2", "s3"]},
        "variables": variables,
        "outcomes": {
            "event": outcome | ({"time": "time", "horizon": 1825} if "time" in frame else {})
        },
    }
    study, data = scratch / "study.toml", scratch / "rows.csv"
    study.write_text(tomli_w.dumps(document), encoding="utf-8")
    sites = np.random.default_rng(1).integers(12, size=len(frame))
    frame.assign(site=[f"s{site}" for site in sites]).to_csv(data, index=False)
    return study, data
