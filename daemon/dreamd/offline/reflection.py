"""The reflection on a day that no chat model has read."""

from collections.abc import Iterable, Sequence
from datetime import date

from sqlalchemy import Connection

from dreamd.config.schema import Settings
from dreamd.store.evidence import evidence_between, source_of
from dreamd.store.records import Source
from dreamd.store.runs import Reflection
from dreamd.text.clean import counted, listed, one_line
from dreamd.text.pasted import own_words
from dreamd.text.themes import find_themes
from dreamd.text.words import passages_of


def load_days(connection: Connection, scope: str, days: Iterable[date], settings: Settings) -> dict[date, list[Source]]:
    """The opening of each thing said on those days, whole days even where an earlier dream saw a part."""
    found: dict[date, list[Source]] = {day: [] for day in sorted(days)}
    if not found:
        return found
    for row in evidence_between(connection, scope, min(found), max(found), settings.zone):
        if words := own_words(row.text).strip():
            source = source_of(row, one_line(passages_of(words)[0]))
            found.get(source.said_at.astimezone(settings.zone).date(), []).append(source)
    return {day: said for day, said in found.items() if said}


def from_themes(day: date, said: Sequence[Source]) -> Reflection:
    # Within one day, a theme is what came up in more than one message.
    names = [
        theme["name"] for theme in find_themes(((str(source.message_id), source.quote) for source in said), fewest=2)
    ]
    sessions = counted(len({source.session for source in said}), "session")
    subject = f"The talk was of {listed(names)}." if names else "No subject came up twice."
    bearing = [source for source in said if any(name in source.quote for name in names)] or said
    return Reflection(
        day, f"The day had {counted(len(said), 'message')} in {sessions}, replies aside. {subject}", tuple(bearing[:3])
    )
