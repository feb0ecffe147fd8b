"""Sums up the talk that a dream covered, in counts, themes and a reflection on each day."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from sqlalchemy import Connection

from dreamd.config.schema import Settings
from dreamd.dream.work import Work
from dreamd.store.backlog import Batch
from dreamd.store.evidence import evidence_between, messages_by_id, outline_of, source_of
from dreamd.store.records import SPECULATIVE_KINDS, Source, is_evidence
from dreamd.store.runs import Reflection
from dreamd.text.analysis import find_themes
from dreamd.text.clean import counted, listed, one_line
from dreamd.text.pasted import own_words
from dreamd.text.words import passages_of

_MOST_THEMES = 5


def tally(connection: Connection, work: Work, ids: Sequence[int]) -> tuple[dict[str, Any], set[date]]:
    """Returns what the run records as read, and the days on which a person spoke."""
    rows = outline_of(connection, work.scope, ids)
    read: dict[str, Any] = {"messages": len(rows), "sessions": len({row.session for row in rows})}
    read |= Counter(_heading(row.origin, row.kind) for row in rows)
    evidence = [row for row in rows if is_evidence(row.origin, row.kind)]
    unread = {row.id for row in evidence}.intersection(work.without_model) if work.settings.chat.is_set else ()
    counts = {"set_aside": work.set_aside, "too_old": len(work.too_old), "without_model": len(unread)}
    read |= {name: count for name, count in counts.items() if count}
    if times := [row.said_at for row in rows]:
        read |= {"first": min(times).isoformat(), "last": max(times).isoformat()}
    return read, {row.said_at.astimezone(work.settings.zone).date() for row in evidence}


def _heading(origin: str, kind: str) -> str:
    if is_evidence(origin, kind):
        return "evidence"
    return "speculative" if kind in SPECULATIVE_KINDS else "replies" if origin == "agent" else "machine"


def themes_of(connection: Connection, work: Work, batches: Sequence[Batch]) -> list[dict[str, Any]]:
    if not batches:
        rows = messages_by_id(connection, work.scope, work.without_model)
        return find_themes((row.session, row.text) for row in rows if is_evidence(row.origin, row.kind))
    sessions: dict[str, set[str]] = defaultdict(set)
    for batch in batches:
        for name, found in batch.themes.items():
            sessions[name].update(found)
    recurring = sorted((name for name in sessions if len(sessions[name]) > 1), key=lambda name: -len(sessions[name]))
    return [{"name": name, "sessions": len(sessions[name])} for name in recurring[:_MOST_THEMES]]


def reflections_on(connection: Connection, work: Work, batches: Sequence[Batch], days: set[date]) -> list[Reflection]:
    """Returns a reflection for each day. Of a day that took several batches, the last one's hand-over counts."""
    by_day: dict[date, Reflection] = {}
    for new in filter(None, (batch.reflection for batch in batches)):
        earlier = by_day.get(new.day, new)
        text = " ".join(dict.fromkeys(filter(None, [earlier.text, new.text])))
        by_day[new.day] = replace(new, text=text, handover=new.handover or earlier.handover)
    unwritten = days - {day for day, reflection in by_day.items() if reflection.text}
    for day, said in _load_days(connection, work.scope, unwritten, work.settings).items():
        by_day[day] = replace(_from_themes(day, said), handover=by_day[day].handover if day in by_day else "")
    return sorted((each for each in by_day.values() if each.text), key=lambda each: each.day)


def _load_days(
    connection: Connection, scope: str, days: Iterable[date], settings: Settings
) -> dict[date, list[Source]]:
    """Returns the opening of each thing said on those days, even where an earlier dream saw a part of the day."""
    found: dict[date, list[Source]] = {day: [] for day in sorted(days)}
    if not found:
        return found
    for row in evidence_between(connection, scope, min(found), max(found), settings.zone):
        if words := own_words(row.text).strip():
            source = source_of(row, one_line(passages_of(words)[0]))
            found.get(source.said_at.astimezone(settings.zone).date(), []).append(source)
    return {day: said for day, said in found.items() if said}


def _from_themes(day: date, said: Sequence[Source]) -> Reflection:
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
