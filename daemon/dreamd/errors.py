"""Failures that dreamd explains in a sentence instead of a traceback."""


class DreamdError(Exception):
    exit_status = 1


class UsageError(DreamdError):
    """Wrong arguments or settings."""

    exit_status = 2


class LockedError(DreamdError):
    """Another process is doing the same work."""

    exit_status = 75
