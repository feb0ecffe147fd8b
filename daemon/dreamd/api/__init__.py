"""dreamd from Python. See docs/api.md.

with connect(scope="me/shop") as memory:
    memory.add_messages([{"session": "s1", "role": "user", "text": "We deploy with Nomad."}])
    print(memory.recall("how do we deploy?")[0].text)
"""

import importlib
from typing import TYPE_CHECKING, Any

from dreamd.errors import DreamdError, ForbiddenError, LockedError, NotFoundError, UsageError

if TYPE_CHECKING:
    from dreamd.api.client import Client
    from dreamd.api.connection import connect
    from dreamd.api.messages import Message

__all__ = [
    "Client",
    "DreamdError",
    "ForbiddenError",
    "LockedError",
    "Message",
    "NotFoundError",
    "UsageError",
    "connect",
]
_HOMES = {"Client": "client", "connect": "connection", "Message": "messages"}


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """On first use, since most commands need only the records, and these bring in all of dreamd."""
        if name not in _HOMES:
            raise AttributeError(name)
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
