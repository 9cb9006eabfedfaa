"""A site's two logs. What is not known to be free of patients' values goes to the private one."""

import logging
import os
from logging.handlers import RotatingFileHandler
from pathlib import Path

log = logging.getLogger("hepafed.site")
"""It may quote a patient's values."""
public = log.getChild("public")
"""Only text that holds no value from the data. The private log gets it too."""


def keep_private(path: Path) -> None:
    """From now on only `public` reaches standard error, which a host's own logs collect."""
    os.umask(0o077)
    handler = RotatingFileHandler(path, "a", 10**7, 3, "utf-8", delay=False)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.captureWarnings(True)  # A library's warning may quote a cell.
    for private in (log, logging.getLogger("py.warnings")):
        private.handlers, private.propagate = [handler], False
    public.handlers = list(logging.getLogger("hepafed").handlers)
    logging.raiseExceptions = False  # Or a record that a full disk refused would be printed.
