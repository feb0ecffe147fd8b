"""The one way into dreamd, for Python programs and for the command line, HTTP, MCP and the pages. See docs/api.md.

    with connect(scope="me/shop") as memory:
        memory.add_messages([{"session": "s1", "role": "user", "text": "We deploy with Nomad."}])
        print(memory.recall("how do we deploy?")[0].text)

`Client` works in one scope, and `admin.Admin` on the whole installation. `browse` gathers what the pages show, and
`review` carries out what a person decides there or on the command line.
"""

from dreamd.api.client import Client, connect
from dreamd.api.records import Message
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
