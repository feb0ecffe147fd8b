"""Sums up the talk that a dream covered, in counts, themes and a reflection on each day."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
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
    headings: Counter[str] = Counter()
    sessions, days, without_model = set(), set(), set(work.without_model if work.settings.chat.is_set else ())
    unread, span = 0, list[datetime]()
    for row in outline_of(connection, work.scope, ids):
        headings[_heading(row.origin, row.kind)] += 1
        sessions.add(row.session)
        span = [min([*span, row.said_at]), max([*span, row.said_at])]
        if is_evidence(row.origin, row.kind):
            days.add(row.said_at.astimezone(work.settings.zone).date())
            unread += row.id in without_model
    read: dict[str, Any] = {"messages": headings.total(), "sessions": len(sessions), **headings}
    counts = {"set_aside": work.set_aside, "too_old": len(work.too_old), "without_model": unread}
    read |= {name: count for name, count in counts.items() if count}
    if span:
        read |= {"first": span[0].isoformat(), "last": span[1].isoformat()}
    return read, days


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
    for day in unwritten:
        if said := list(_openings(connection, work.scope, day, work.settings)):
            by_day[day] = replace(_from_themes(day, said), handover=by_day[day].handover if day in by_day else "")
    return sorted((each for each in by_day.values() if each.text), key=lambda each: each.day)


def _openings(connection: Connection, scope: str, day: date, settings: Settings) -> Iterator[Source]:
    """Yields the opening of each thing said on the day, even where an earlier dream saw a part of the day."""
    for row in evidence_between(connection, scope, day, day, settings.zone):
        if words := own_words(row.text).strip():
            yield source_of(row, one_line(passages_of(words)[0]))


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
