"""What a dream tells of the talk that it covered: counts, themes and a reflection on each day."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from sqlalchemy import Connection

from dreamd.dream.work import Work
from dreamd.offline.reflection import from_themes, load_days
from dreamd.store.backlog import Batch
from dreamd.store.evidence import messages_by_id, outline_of
from dreamd.store.records import SPECULATIVE_KINDS, is_evidence
from dreamd.store.runs import Reflection
from dreamd.text.themes import find_themes

_MOST_THEMES = 5


def tally(connection: Connection, work: Work, ids: Sequence[int]) -> tuple[dict[str, Any], set[date]]:
    """What the run records as read, and the days on which a person spoke."""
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
    """One for each day. Of a day that took several batches, the last one's hand-over counts."""
    by_day: dict[date, Reflection] = {}
    for new in filter(None, (batch.reflection for batch in batches)):
        earlier = by_day.get(new.day, new)
        text = " ".join(dict.fromkeys(filter(None, [earlier.text, new.text])))
        by_day[new.day] = replace(new, text=text, handover=new.handover or earlier.handover)
    unwritten = days - {day for day, reflection in by_day.items() if reflection.text}
    for day, said in load_days(connection, work.scope, unwritten, work.settings).items():
        by_day[day] = replace(from_themes(day, said), handover=by_day[day].handover if day in by_day else "")
    return sorted((each for each in by_day.values() if each.text), key=lambda each: each.day)
