"""What the ServerApp and the ClientApp share.

Importing this package switches off Flower's and Ray's outbound calls, in this process and in every
process that inherits its environment. Each module that imports Flower imports it too.
"""

import logging
import os

from flwr.supercore import telemetry

OFFLINE = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}

os.environ.update(OFFLINE)
# Flower copies this switch when it is imported, which may have been before now.
telemetry.FLWR_TELEMETRY_ENABLED = "0"
# It has a handler of its own. The root one that Opacus installs would print its debugging too.
logging.getLogger("flwr").propagate = False
