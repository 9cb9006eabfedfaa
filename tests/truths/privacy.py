"""The privacy section, against Google's accountant."""

from dp_accounting import GaussianDpEvent, PoissonSampledDpEvent
from dp_accounting.pld import PLDAccountant

from tests.support import truth


def spent(releases, delta):
    accountant = PLDAccountant(value_discretization_interval=1e-3)
    for own in releases.values():
        event = GaussianDpEvent(own["noise_multiplier"])
        if own["sampling_rate"] < 1:
            event = PoissonSampledDpEvent(own["sampling_rate"], event)
        accountant.compose(event, own["steps"])
    return accountant.get_epsilon(delta)


@truth.results("privacy")
def privacy(pooled, entry):
    """The noise that is listed must give the ε that is stated, within the study's."""
    asked = pooled.study.privacy
    most = max(spent(own, asked.delta) for own in entry["budget"].value.values())
    entry.near({"epsilon": most}, within=0.03)
    entry.near({"delta": asked.delta})
    entry["budget"].holds(most <= asked.epsilon, f"it spends {most}")
    for releases in entry["budget"]:
        strengths = [own["steps"] / own["noise_multiplier"] ** 2 for own in releases.value.values()]
        for shown, strength in zip(releases, strengths, strict=True):
            shown["share"].near(strength / sum(strengths), within=1e-4)


@truth.table("budget")
def budget(pooled, table):
    listed = pooled.completed.results["privacy"]["budget"].values()
    for row, own in zip(table.rows, (own for role in listed for own in role.values()), strict=True):
        row["Times"].near(own["steps"])
        row["Noise"].near(own["noise_multiplier"])
        row["Share"].near(own["share"])
