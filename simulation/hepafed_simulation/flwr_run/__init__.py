"""What `flwr run .` starts in a checkout.

Flower's command imports this package to check pyproject.toml, before it starts a SuperLink. So
that SuperLink inherits the switches, and neither sends telemetry nor installs anything.
"""

from hepafed_shared.protocol import flower  # noqa: F401
