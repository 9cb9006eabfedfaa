import csv
from itertools import takewhile

import pytest

from hepafed_shared.errors import HepafedError
from hepafed_simulation.experiments import sweep as sweeping
from tests.support.studies import sites_of, small_frame, small_study


def test_a_sweep_resumes_plots_both_modes_and_overwrites_nothing(tmp_path, monkeypatch):
    study = small_study(training={"rounds": 15})
    sites, runs, rehearse = sites_of(study, small_frame((300,) * 4)), [], sweeping.rehearse

    def counted(consortium):
        runs.append(consortium.proposal.study.privacy)
        if len(runs) == 3:
            raise KeyboardInterrupt
        return rehearse(consortium)

    monkeypatch.setattr(sweeping, "rehearse", counted)
    with pytest.raises(KeyboardInterrupt):
        sweeping.sweep(study, sites, tmp_path, epsilons=[20, 0.05], seeds=1)
    sweeping.sweep(study, sites, tmp_path, epsilons=[20, 0.05], seeds=1)
    assert len(runs) == 5 + 1

    with (tmp_path / "tables" / "sweep.csv").open(encoding="utf-8-sig") as file:
        rows = takewhile(lambda row: row["ε"], csv.DictReader(file))
        auc = {(row["ε"], row["Noise"]): float(row["AUC"]) for row in rows}
    assert auc["20", "shared"] == pytest.approx(auc["no privacy", "none"], abs=0.03)
    assert auc["0.05", "per-site"] < auc["20", "per-site"]
    plot = (tmp_path / "figures" / "sweep.svg").read_text()
    assert "shared noise" in plot
    assert "per-site noise" in plot
    with pytest.raises(HepafedError, match="html exists"):
        sweeping.sweep(study, sites, tmp_path, epsilons=[1], seeds=1)
