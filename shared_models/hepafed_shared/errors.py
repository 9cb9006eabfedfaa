"""The error that a user can act on."""


class HepafedError(Exception):
    """Bad input or a refused step. The message names the cause and the remedy."""


class DiskError(HepafedError):
    """A file could not be written. The same step can be taken again once it can."""
