"""site.toml, which the steward may edit at any time."""

import re
from pathlib import Path
from typing import Literal

from pydantic import field_validator

from hepafed_client.site.policy import Policy
from hepafed_shared.arrays import Frozen
from hepafed_shared.protocol.consortium.documents import SiteName
from hepafed_shared.study.file import toml_value

_TEXT = """\
# A running daemon follows changes to this file from its next query.
format = 1
{name}

# The export: a file, or a folder of tables. A relative path starts from this folder.
{data}
# Needed only where the mapping file is not beside the data.
{mapping}

# auto, cpu, cuda or cuda:N.
{device}

# What this site demands of every study, approved ones included.
[policy]
# The most that all of its studies may spend together. It requires differential privacy.
{lifetime_epsilon}
{lifetime_delta}
{require_dp}
# Noise that protects this site's patients whatever the other sites do.
{require_per_site_noise}
# Masks and shared noise must hold even if this many other sites side with the coordinator.
{min_colluders}
# No published count may be smaller, zero aside. The larger of this and the study's holds.
{min_cell}
# Without differential privacy, sums with and without this site can show its own totals. This
# forbids going on without it.
{never_left_out}
"""
_EXAMPLES = {"mapping": "mapping.toml", "lifetime_epsilon": 10.0}


class Settings(Frozen):
    format: Literal[1] = 1
    name: SiteName
    data: Path
    mapping: Path | None = None
    device: str = "auto"
    policy: Policy = Policy()

    @field_validator("device")
    @classmethod
    def _names_a_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
            raise ValueError("choose auto, cpu, cuda or cuda:N")
        return device

    def text(self) -> str:
        values = self.model_dump(mode="json") | self.policy.model_dump()
        return _TEXT.format_map(
            {
                key: f"# {key} = {toml_value(_EXAMPLES[key])}"
                if value is None
                else f"{key} = {toml_value(value)}"
                for key, value in values.items()
            }
        )
