"""Writes the diary from the ledger, and groups a run's changes for the pages and the command line too."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from typing import Any, Literal, get_args

from sqlalchemy import Connection

from dreamd.store import ledger
from dreamd.store.affect import mood_peaks
from dreamd.store.cases import cases_retired_by
from dreamd.store.evidence import evidence_between
from dreamd.store.inbox import Item, items_of_run
from dreamd.store.memories import memories_by_id
from dreamd.store.records import HIDDEN, Change, Memory, Operation, Refusal, Source
from dreamd.store.runs import Run, load_refusals, reflection_of
from dreamd.text.analysis import find_themes
from dreamd.text.clean import counted, listed, plain
from dreamd.text.words import search_terms

# The weightiest comes first. A new memory is `added` if it ends the run in the prompt, and otherwise only `noted`.
Effect = Literal[
    "replaced", "reworded", "removed", "undone", "promoted", "added", "demoted", "expired", "repeated", "noted", "faded"
]
Groups = dict[Effect, list[Change]]
# Linking and sharing leave a memory's words and standing alone, and so have no group.
_EFFECTS: dict[Operation, Effect] = {
    "supersede": "replaced",
    "revise": "reworded",
    "merge": "reworded",
    "dispute": "removed",
    "forget": "removed",
    "purge": "removed",
    "undo": "undone",
    "promote": "promoted",
    "demote": "demoted",
    "expire": "expired",
    "reinforce": "repeated",
    "fade": "faded",
}
_MOST_LINES = 50
_MOST_MINOR_LINES = 5
_LONGEST_SHOWN = 300
_VERBS = {"reflect": "write", "expire": "retire"}
USUAL_WEEKS = 8


def last_changes(changes: Iterable[Change]) -> dict[str, Change]:
    """Returns the last change to each memory, which has the state that the run left it in."""
    return {change.new.id: change for change in changes}


def by_effect(changes: Sequence[Change]) -> Groups:
    """Groups the changes, the weightiest group first. One memory may be in several groups."""
    last = last_changes(changes)
    groups: Groups = {effect: [] for effect in get_args(Effect)}
    for change in changes:
        if change.operation == "add":
            groups["added" if last[change.new.id].new.lasting else "noted"].append(change)
        elif change.operation in _EFFECTS:
            groups[_EFFECTS[change.operation]].append(change)
    return groups


def weightiest_changes(changes: Sequence[Change]) -> list[tuple[Effect, Change]]:
    """Returns one change for each memory, the weightiest first. A successor is told with the memory it replaced."""
    groups = by_effect(changes)
    successors = {change.new.superseded_by for change in groups["replaced"]}
    first_changed = {memory_id: place for place, memory_id in enumerate(last_changes(changes))}
    chosen: dict[str, tuple[Effect, Change]] = {}
    for effect, group in groups.items():
        for change in sorted(group, key=lambda each: first_changed[each.new.id]):
            if effect == "replaced" or change.new.id not in successors:
                chosen.setdefault(change.new.id, (effect, change))
    return list(chosen.values())


def retirements(changes: Iterable[Change]) -> list[Change]:
    """Returns the changes that gave a long-term or core memory another status."""
    return [each for each in changes if each.old and each.old.tier != "episodic" and each.new.status != each.old.status]


def diary_heading(scope: str) -> str:
    return f"# Dreams of {plain(scope)}\n"


def diary_text(connection: Connection, scope: str, runs: Sequence[Run], zone: tzinfo) -> str:
    return "\n".join([diary_heading(scope), *(diary_entry(connection, run, zone) for run in runs)])


def diary_entry(connection: Connection, run: Run, zone: tzinfo) -> str:
    """Returns the run's entry, which is empty for a quiet night."""
    changes = [entry.change for entry in ledger.entries_of_run(connection, run)]
    refusals = load_refusals(connection, run)
    held = items_of_run(connection, run)
    retired = cases_retired_by(connection, run)
    if not (changes or refusals or held or retired or run.kind == "tune"):
        return ""
    when = f"{run.started_at.astimezone(zone):%Y-%m-%d %H:%M}"
    if run.outcome == "done":
        return _act_entry(run, when, changes, held)
    # The ledger has the words of that night; the table only serves for successors that it did not touch.
    known = memories_by_id(connection, run.scope, filter(None, (change.new.superseded_by for change in changes)))
    texts = {memory.id: memory.text for memory in (*known, *(change.new for change in changes))}

    lines = [f"## {when}, dream {run.id}", "", _opening(run, zone)]
    if reflection := reflection_of(connection, run):
        lines += ["", f"Looking back on {reflection.day}: {plain(reflection.text)}"]
        lines += ["", f"Where the work was left: {plain(reflection.handover)}"] if reflection.handover else []
    if run.spend.get("calls"):
        lines += [
            "",
            f"It took {counted(int(run.spend['calls']), 'call')} and {counted(int(run.spend['tokens']), 'token')}.",
        ]
    if aside := run.read.get("set_aside"):
        lines += ["", f"The model keeps failing on {counted(aside, 'session')}, now set aside: see `dreamd status`."]
    if (score := run.replay).get("cases"):
        lines += [
            "",
            f"Replay: {score['before']} of {counted(score['cases'], 'case')} passed before, {score['after']} after.",
        ]
    for flag in run.audit:
        lines += ["", f"**The audit has doubts:** {flag}."]
    if run.themes:
        named = [f"{plain(theme['name'])} ({theme['sessions']} sessions)" for theme in run.themes]
        lines += ["", f"The talk kept returning to {listed(named)}."]
    for heading, items, most in (
        *_sections(changes, refusals, texts, zone),
        ("Held for you", list(map(_held, held)), _MOST_LINES),
        ("Replay cases retired", [f"Case {case.id}: {case.retired_because}." for case in retired], _MOST_LINES),
    ):
        if items:
            lines += ["", f"### {heading}", *_bullets(items, most, run)]
    return "\n".join(lines) + "\n"


def _act_entry(run: Run, when: str, changes: Sequence[Change], held: Sequence[Item]) -> str:
    final = last_changes(change for change in changes if change.operation != "relate").values()
    told, what = [*map(_by_hand, final), *map(_held, held)], f"{run.kind} by hand"
    told += [f"Left as it is: {conflict}." for conflict in run.read.get("conflicts", ())]
    if run.kind == "request":
        what = "requests in conversation"
    if run.kind == "tune":
        what = f"experiment on rule `{run.read['rule']}`"
        told.insert(0, f"{plain(run.reason).capitalize()}. `dreamd tune --show {run.id}` has the transcripts.")
    return "\n".join([f"## {when}, {what}, run {run.id}", "", *_bullets(told, _MOST_LINES, run)]) + "\n"


def _bullets(items: Sequence[str], most: int, run: Run) -> list[str]:
    rest = len(items[most:])
    more = [f"And {rest:,} more: see `dreamd diff {run.id}`."] if rest else []
    return [f"- {item}" for item in (*items[:most], *more)]


def _opening(run: Run, zone: tzinfo) -> str:
    read: dict[str, Any] = run.read
    if run.kind == "lift":
        return "Looked for what recurs across projects."
    if not read.get("messages"):
        return f"No new messages; dreamed with {plain(run.mode)}."
    first, last = (datetime.fromisoformat(read[end]).astimezone(zone).date() for end in ("first", "last"))
    when = f"of {first}" if first == last else f"from {first} to {last}"
    amount = f"{counted(read['messages'], 'message')} in {counted(read['sessions'], 'session')}"
    opening = f"Read {amount} {when}, with {plain(run.mode)}."
    others = [
        counted(read[key], *nouns)
        for key, nouns in {
            "replies": ("reply of the assistant", "replies of the assistant"),
            "machine": ("tool or system message",),
            "speculative": ("message of fiction or drafts", "messages of fiction or drafts"),
        }.items()
        if read.get(key)
    ]
    return opening + (f" Nothing was learned from {listed(others)}, which cannot be evidence." if others else "")


def _sections(
    changes: Sequence[Change], refusals: Sequence[Refusal], texts: dict[str, str], zone: tzinfo
) -> Iterator[tuple[str, list[str], int]]:
    def told(memory: Memory, sentence: str, evidence: Sequence[Source]) -> str:
        return f"“{plain(memory.text)}” {sentence} ({_cited(evidence, zone)}; `{memory.id}`)"

    def with_reason(change: Change) -> str:
        return told(change.new, f"{change.reason[0].upper()}{change.reason[1:]}.", change.evidence)

    groups, last = by_effect(changes), last_changes(changes)
    yield "Added to long-term memory", list(map(with_reason, groups["promoted"])), _MOST_LINES
    merged = [
        told(change.new, f"It has {len(change.evidence)} sources and is kept once.", change.evidence)
        for change in groups["added"]
        if len(change.evidence) > 1
    ]
    said_again = [change for change in groups["repeated"] if change.evidence]
    ignored = {each.new.id: each for each in said_again if each.old and each.old.ignored_in != each.new.ignored_in}
    merged += [with_reason(change) for change in said_again if change.new.id not in ignored]
    merged += [
        told(change.new, f"{change.reason.capitalize()}. It was “{plain(change.old.text)}”", change.evidence)
        for change in groups["reworded"]
        if change.old and not change.new.superseded_by
    ]
    merged += [with_reason(change) for change in groups["reworded"] if change.new.superseded_by]
    yield "Merged", merged, _MOST_LINES
    advice = "It was in the prompt, yet had to be said again, so it moves to the top. A hook would enforce it."
    yield "Rules that were ignored", [told(each.new, advice, each.evidence) for each in ignored.values()], _MOST_LINES
    removed = [
        f"`{change.new.id}`: {change.reason}. ({_cited(change.evidence, zone)})"
        if change.new.status in HIDDEN
        else with_reason(change)
        for change in groups["removed"]
    ]
    yield "Removed at your word", removed, _MOST_LINES
    superseded = [
        told(change.new, f"{change.reason.capitalize()}: “{plain(texts[change.new.superseded_by])}”", change.evidence)
        for change in groups["replaced"]
        if change.new.superseded_by
    ]
    yield "Superseded", superseded, _MOST_LINES
    noted = [change for change in groups["noted"] if last[change.new.id].new.status == "current"]
    noted.sort(key=lambda change: -change.new.worth)
    waiting = [told(change.new, "It may matter, if it comes up again.", change.evidence) for change in noted]
    yield "Noted, but not yet kept", waiting, _MOST_MINOR_LINES
    yield "No longer long-term", list(map(with_reason, groups["demoted"])), _MOST_LINES
    yield "Retired", list(map(with_reason, groups["expired"])), _MOST_LINES
    yield "Faded", list(map(with_reason, groups["faded"])), _MOST_MINOR_LINES
    yield "Refused", [_refused(refusal, zone) for refusal in refusals], _MOST_LINES


def _by_hand(change: Change) -> str:
    new = change.new
    what = "A memory" if new.status in HIDDEN else f"“{plain(new.text)}”"
    return f"{what} is now {new.tier if new.status == 'current' else new.status}: {change.reason}. (`{new.id}`)"


def _held(item: Item) -> str:
    fate = f"`dreamd inbox` has it as {item.id}" if item.status == "waiting" else f"It was {item.status}"
    if item.skill:
        return f"To add the skill {item.skill.name}: {item.reason}. {fate}."
    change = next((each for each in item.changes if each.old), item.changes[0])
    return (
        f"To {_VERBS.get(change.operation, change.operation)} “{plain(change.new.text)}”: {plain(item.reason)}. {fate}."
    )


def _refused(refusal: Refusal, zone: tzinfo) -> str:
    what = f"“{plain(refusal.text)}”" if len(refusal.text) <= _LONGEST_SHOWN else "a long statement"
    verb = _VERBS.get(refusal.operation, refusal.operation)
    return f"To {verb} {what}: {refusal.reason}. (It cited {_cited(refusal.evidence, zone)}.)"


def _cited(evidence: Sequence[Source], zone: tzinfo) -> str:
    if not evidence:
        return "no source"
    source = evidence[0]
    when = source.time.astimezone(zone).date() if source.time else "undated"
    others = f", and {len(evidence) - 1} more" if len(evidence) > 1 else ""
    return f"{plain(source.speaker)}, {when}, session {plain(source.session)}{others}"


@dataclass(frozen=True)
class Measure:
    name: str
    week: float
    usual: float | None
    """None if the weeks before hold nothing."""


@dataclass(frozen=True)
class Week:
    first: date
    last: date
    sessions: Measure
    themes: list[Measure]
    """The share of sessions in which each came up."""
    moods: list[Measure]
    """The mean of each active day's highest value."""


def read_week(connection: Connection, scope: str, last: date, zone: tzinfo) -> Week:
    first = last - timedelta(days=6)
    earliest = first - timedelta(weeks=USUAL_WEEKS)
    said: list[tuple[str, str]] = []
    before: dict[str, set[str]] = defaultdict(set)
    now: dict[str, set[str]] = defaultdict(set)
    days = set()
    for row in evidence_between(connection, scope, earliest, last, zone):
        days.add(day := (row.time or row.seen_at).astimezone(zone).date())
        (now if day >= first else before)[row.session].update(search_terms(row.text))
        said += [(row.session, row.text)] if day >= first else []
    peaks = mood_peaks(connection, scope, earliest, last)
    days.update(*peaks.values())

    def share(name: str, sessions: dict[str, set[str]]) -> float | None:
        return _mean([held.issuperset(search_terms(name)) for held in sessions.values()])

    def mood(name: str, *, this_week: bool) -> float | None:
        return _mean([peaks[name].get(day, 0.0) for day in days if (day >= first) == this_week])

    weeks_before = max(1, -((min(days, default=first) - first).days // 7))
    return Week(
        first,
        last,
        Measure("sessions", len(now), len(before) / weeks_before if before else None),
        [
            Measure(name, share(name, now) or 0, share(name, before))
            for name in (each["name"] for each in find_themes(said, fewest=2))
        ],
        [Measure(name, mood(name, this_week=True) or 0, mood(name, this_week=False)) for name in sorted(peaks)],
    )


def _mean(values: list[float] | list[bool]) -> float | None:
    return sum(values) / len(values) if values else None
