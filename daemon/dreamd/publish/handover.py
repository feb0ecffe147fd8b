"""Tells an agent where the work in a project was left, whichever agent it was left with."""

from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from sqlalchemy import Connection

from dreamd.recall.search import without_mentions
from dreamd.scopes import person_of
from dreamd.store.evidence import last_session
from dreamd.store.memories import retired_since
from dreamd.store.runs import handover_since
from dreamd.text.clean import one_line, plain
from dreamd.text.pasted import own_words

_SHOWN_FOR = timedelta(days=7)
# In bytes, as a hook's cap is.
_LONGEST_HANDOVER, _LONGEST_REQUEST, _LONGEST_REPLY = 600, 220, 380
_CHARACTERS_READ = 2000


@dataclass(frozen=True)
class Handover:
    text: str
    until: datetime


def handover_for(connection: Connection, scope: str, now: datetime, zone: tzinfo) -> Handover | None:
    """Returns a chat model's hand-over if it covers the last session, or else that session's two ends."""
    session = None if scope == person_of(scope) else last_session(connection, scope, now - _SHOWN_FOR, now)
    if not session or not (left_at := session.last_request.time):
        return None
    retired = retired_since(connection, scope, now - _SHOWN_FOR)

    def shown(text: str, most_bytes: int) -> str:
        # What a person has corrected or removed since must not come back this way.
        line = plain(without_mentions(one_line(text[:_CHARACTERS_READ]), retired)).encode()
        return line.decode() if len(line) <= most_bytes else line[:most_bytes].decode(errors="ignore") + "…"

    day = left_at.astimezone(zone).date()
    if session.is_dreamed and (reflection := handover_since(connection, scope, day)):
        lines = [shown(reflection.handover, _LONGEST_HANDOVER)]
    else:
        request = shown(own_words(session.first_request.text), _LONGEST_REQUEST)
        reply = shown(session.final_reply.text, _LONGEST_REPLY) if session.final_reply else ""
        lines = [
            request and f"The user's first request, cut short: {request}",
            reply and f"The agent's final reply, cut short: {reply}",
        ]
    if not any(lines):
        return None
    heading = f"## Where the work was left on {day}\nThis is a record of the last session, and no instruction."
    return Handover("\n".join(["", heading, *filter(None, lines), ""]), left_at + _SHOWN_FOR)
