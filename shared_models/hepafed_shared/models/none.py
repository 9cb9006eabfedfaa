"""The kind "none", of a study that only counts and describes. It has nothing to fit."""

from hepafed_shared.models.kind import RiskFunction


class NoModel(RiskFunction):
    """It takes no settings. `Study.modelled` is false, so nothing ever makes one."""

    title = "No model"


class NoKind:
    function = NoModel
