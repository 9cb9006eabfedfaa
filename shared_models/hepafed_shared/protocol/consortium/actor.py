"""Who acts, for the audit logs."""

import getpass
import os


def actor(name: str = "") -> str:
    """The account, after the name that was given, if any."""
    account = os.environ.get("SUDO_USER") or getpass.getuser()
    return f"{name} (account {account})" if name else account
