"""dreamd from Python. See docs/api.md.

with connect(scope="me/shop") as memory:
    memory.add_messages([{"session": "s1", "role": "user", "text": "We deploy with Nomad."}])
    print(memory.recall("how do we deploy?")[0].text)
"""

from dreamd.api.client import Client
from dreamd.api.connection import connect
from dreamd.api.messages import Message
from dreamd.errors import DreamdError, ForbiddenError, LockedError, NotFoundError, UsageError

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
