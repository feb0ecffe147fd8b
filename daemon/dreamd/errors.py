"""Failures that dreamd explains in a sentence instead of a traceback."""

import traceback
from pathlib import Path


class DreamdError(Exception):
    exit_status = 1


class UsageError(DreamdError):
    """The arguments or the settings are wrong."""

    exit_status = 2


class NotFoundError(UsageError):
    """The id does not exist, as far as the scope can see."""


class ForbiddenError(UsageError):
    """It is not this caller's to do."""


class LockedError(DreamdError):
    """Another process is doing the same work."""

    exit_status = 75


def describe(error: BaseException) -> str:
    """Returns a cause that is safe to log and store.

    An unexpected error could quote memory, so only its place is given.
    """
    if isinstance(error, DreamdError | OSError | KeyboardInterrupt):
        return str(error) or "it was interrupted"
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    return f"internal error: {type(error).__name__} at {places}"
