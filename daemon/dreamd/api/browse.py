"""Gathers what the web pages show. It is for the installation's owner, so no function here asks who is calling."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import get_args

from dreamd.actions.inbox import read_inbox
from dreamd.api import records
from dreamd.api.client import Client
from dreamd.app import App
from dreamd.dream.scores import USE_QUERIES, USE_RECALLS, USE_SCORE
from dreamd.errors import UsageError
from dreamd.publish.diary import Effect, weightiest_changes
from dreamd.recall.search import load_forgotten, without_mentions
from dreamd.scopes import person_of
from dreamd.store import ledger, runs
from dreamd.store.affect import latest_moods
from dreamd.store.backlog import backlog_progress
from dreamd.store.calls import tokens_by_day
from dreamd.store.evidence import turns_around
from dreamd.store.inbox import count_waiting_items
from dreamd.store.memories import MemoryFilter, MemoryGraph, filter_memories, find_memory, memories_by_id
from dreamd.store.records import HIDDEN, SURE_WORTH, Change, Kind, Memory, Status, Tier
from dreamd.store.schedule import paused_since
from dreamd.store.scopes import nearest_scopes
from dreamd.text.analysis import names_in
from dreamd.text.clean import one_line

FILTER_CHOICES = {
    "tier": ("lasting", *get_args(Tier), "any"),
    "status": (*(each for each in get_args(Status) if each != "purged"), "any"),
    "kind": ("any", *get_args(Kind)),
}
GRAPH_SIZE = 36
_NEIGHBOURHOOD, _OF_ONE_NAME, _NEAR_IN_MEANING = 24, 8, 5
# From so many memories on, a sample of the whole says nothing.
_TOO_MANY_TO_SAMPLE = 1000
_SCOPES_OFFERED, _REFUSALS_SHOWN, _CONVERSATIONS_SHOWN, _LONGEST_EXCERPT = 60, 20, 5, 300
_DREAMS_ON_THE_FRONT, _ROWS_ON_THE_FRONT = 4, 12
_ONE_NIGHT = timedelta(hours=6)
_FORGOTTEN = "A memory that is now forgotten"


@dataclass(frozen=True)
class Overview:
    scopes: list[str]
    waiting: int
    paused: bool


def overview(client: Client) -> Overview:
    """Returns what the head of every page shows."""
    with client.store.transaction() as connection:
        known = nearest_scopes(connection, client.scope, _SCOPES_OFFERED)
        scopes = sorted({client.scope, *known, *map(person_of, known)})
        return Overview(scopes, count_waiting_items(connection, client.scope), bool(paused_since(connection)))


@dataclass(frozen=True)
class TextChange:
    """A change as the words before and after it. They are equal if only the memory's standing changed."""

    effect: Effect
    memory_id: str
    old: str | None
    new: str | None
    kind: Kind
    reason: str
    evidence: list[records.Source]


@dataclass(frozen=True)
class RunReport:
    run: records.Run
    reflection: records.Reflection | None
    changes: list[TextChange]
    total: int
    """The run changed so many memories, of which `changes` has one page."""
    refusals: list[records.Refusal]
    refused: int
    held: int
    undone_by: int | None


def run_report(client: Client, run_id: int, *, offset: int, limit: int) -> RunReport:
    """Returns a run with one page of its changes, and without the words of memories that are now forgotten."""
    with client.store.transaction() as connection:
        run = runs.find_run(connection, run_id, client.scope)
        changes = weightiest_changes([entry.change for entry in ledger.entries_of_run(connection, run)])
        page = changes[offset : offset + limit]
        ids = {key for _, change in page for key in (change.new.id, change.new.superseded_by) if key}
        current = memories_by_id(connection, run.scope, ids)
        hidden = {memory.id for memory in current if memory.status in HIDDEN}
        texts = {memory.id: _FORGOTTEN if memory.id in hidden else memory.text for memory in current}
        shown = []
        for effect, change in page:
            each = _text_change(effect, change, texts)
            if change.new.id in hidden:
                each = replace(each, memory_id=change.new.id, old=_FORGOTTEN, new=_FORGOTTEN)
            shown.append(replace(each, evidence=[]) if each.memory_id in hidden else each)
        reflection = runs.reflection_of(connection, run)
        return RunReport(
            records.Run.of(run),
            records.Reflection.of(reflection) if reflection else None,
            shown,
            len(changes),
            list(map(records.Refusal.of, runs.load_refusals(connection, run, limit=_REFUSALS_SHOWN))),
            runs.count_refusals(connection, run),
            count_waiting_items(connection, run.scope, run),
            runs.undone_by(connection, run),
        )


def _text_change(effect: Effect, change: Change, texts: Mapping[str, str]) -> TextChange:
    """Looks up the words of a successor in `texts`."""
    old, new, evidence = change.old, change.new, list(map(records.Source.of, change.evidence))
    if new.superseded_by and new.superseded_by in texts and not (old and old.superseded_by):
        return TextChange(
            effect, new.superseded_by, new.text, texts[new.superseded_by], new.kind, change.reason, evidence
        )
    is_new = old is None or (new.status == "current" and (old.status != "current" or effect == "promoted"))
    ended = new.status != "current" and (old is None or old.status != new.status)
    before = None if is_new and not ended else (old or new).text
    return TextChange(effect, new.id, before, None if ended else new.text, new.kind, change.reason, evidence)


@dataclass(frozen=True)
class LastNight:
    reports: list[RunReport]
    other_runs: list[records.Run]
    unread: int
    is_recent: bool


def last_night(client: Client) -> LastNight:
    """Returns the dreams that ran within a few hours of the latest, failures first."""
    with client.store.transaction() as connection:
        dreams = runs.list_runs(connection, client.scope, without=("skipped", "running", "done"), limit=100)
        most = _ROWS_ON_THE_FRONT + _DREAMS_ON_THE_FRONT
        recent = runs.list_runs(connection, client.scope, without=("skipped", "running", "quiet"), limit=most)
        _, unread = backlog_progress(connection, client.scope, "below")
    night = [run for run in dreams if dreams[0].started_at - run.started_at < _ONE_NIGHT]
    # A failure that a retry has mended is history, and a quiet dream hides nothing that another did.
    latest = {run.scope: run for run in reversed(night)}
    shown = [run for run in night if run.outcome in ("dreamed", "partial") or latest[run.scope] is run]
    shown.sort(key=lambda run: (run.outcome != "failed", run.outcome == "quiet", -run.id))
    shown = [run for run in shown if run.outcome != "quiet"][:_DREAMS_ON_THE_FRONT] or shown[:1]
    return LastNight(
        [run_report(client, run.id, offset=0, limit=_ROWS_ON_THE_FRONT) for run in shown],
        [records.Run.of(run) for run in recent if run not in shown][:_ROWS_ON_THE_FRONT],
        unread,
        is_recent=not dreams or client.clock() - dreams[0].started_at < timedelta(hours=36),
    )


def run_list(client: Client, *, offset: int, limit: int) -> tuple[list[records.Run], int]:
    """Returns one page of the runs that were not skipped, and the number of them all."""
    with client.store.transaction() as connection:
        found = runs.list_runs(connection, client.scope, without=["skipped"], offset=offset, limit=limit)
        return list(map(records.Run.of, found)), runs.count_runs(connection, client.scope, without=["skipped"])


def run_size(client: Client, run_id: int) -> tuple[records.Run, int]:
    """Returns a run and the number of its changes."""
    with client.store.transaction() as connection:
        run = runs.find_run(connection, run_id, client.scope)
        return records.Run.of(run), ledger.count_entries(connection, run)


def reading_progress(client: Client, scope: str) -> tuple[int, int]:
    """Returns how many waiting messages of the scope a dream has read, and how many there are."""
    with client.store.transaction() as connection:
        return backlog_progress(connection, scope)


def inbox(client: Client, *, offset: int, limit: int) -> list[tuple[records.Item, list[TextChange]]]:
    """Returns one page of the inbox, each item with the changes that it proposes."""
    app, found = App(client.store, client.settings, client.home, client.clock()), []
    for item in read_inbox(app, client.scope, offset=offset, limit=limit):
        texts = {change.new.id: change.new.text for change in item.changes}
        changes = [_text_change(effect, change, texts) for effect, change in weightiest_changes(item.changes)]
        found.append((records.Item.of(item), changes))
    return found


@dataclass(frozen=True)
class MemoryList:
    memories: list[records.State]
    total: int
    by_meaning: bool
    """No memory holds the words, so these are the ones near in meaning."""


def memory_list(
    client: Client, words: str, only: str, chosen: Mapping[str, str], *, offset: int, limit: int
) -> MemoryList:
    """Returns one page of memories. `only` names a single scope, and `chosen` has one of each of FILTER_CHOICES."""
    if wrong := [name for name, value in chosen.items() if value not in FILTER_CHOICES[name]]:
        raise UsageError(f"there is no such {wrong[0]}")
    wanted = MemoryFilter(only, words=words, **{name: value for name, value in chosen.items() if value != "any"})
    with client.store.transaction() as connection:
        found, total = filter_memories(connection, client.scope, wanted, offset=offset, limit=limit)
    if by_meaning := bool(words and not found and not offset):
        results = (client.within(only) if only else client).recall(words, limit=limit, peek=True)
        ids = [result.id for result in results if result.id]
        with client.store.transaction() as connection:
            wanted = replace(wanted, words="", ids=ids)
            found, total = filter_memories(connection, client.scope, wanted, offset=0, limit=limit)
        found.sort(key=lambda memory: ids.index(memory.id))
    return MemoryList(list(map(records.State.of, found)), total, by_meaning)


def gauges(scores: records.Scores) -> list[tuple[str, float, float, float]]:
    """Returns each score's label, its value, the value that it needs, and the end of its scale."""
    return [
        ("Worth", scores.worth, SURE_WORTH, 1),
        ("Use", scores.use, USE_SCORE, 1),
        ("Recalls", scores.recalls, USE_RECALLS, 2 * USE_RECALLS),
        ("Distinct queries", scores.queries, USE_QUERIES, 2 * USE_QUERIES),
    ]


@dataclass(frozen=True)
class Turn:
    speaker: str
    before: str
    quote: str = ""
    after: str = ""


def conversations(client: Client, memory_id: str) -> list[tuple[records.Source, list[Turn]]]:
    """Returns a memory's newest quotes among the turns around them, less what would give a forgotten memory away."""
    with client.store.transaction() as connection:
        memory = find_memory(connection, memory_id, client.scope)
        forgotten = [each for each in load_forgotten(connection, memory.scope) if each.id != memory.id]
        sources = memory.sources[:_CONVERSATIONS_SHOWN]
        around = [turns_around(connection, person_of(memory.scope), source.message_id) for source in sources]

    def excerpt(text: str, *, from_end: bool) -> str:
        part = text[-_LONGEST_EXCERPT:] if from_end else text[:_LONGEST_EXCERPT]
        part = without_mentions(part, forgotten) if forgotten else part
        return part if len(text) <= _LONGEST_EXCERPT else f"…{part}" if from_end else f"{part}…"

    found = []
    for source, rows in zip(sources, around, strict=True):
        turns = []
        for row in rows:
            speaker, text = row.speaker or row.role, one_line(row.text)
            if row.id == source.message_id:
                before, quote, after = text.partition(one_line(source.quote))
                before, after = excerpt(before, from_end=True), excerpt(after, from_end=False)
                turns.append(Turn(speaker, before, quote or source.quote, after))
            else:
                turns.append(Turn(speaker, excerpt(text, from_end=row.id < source.message_id)))
        found.append((records.Source.of(source), turns))
    return found


@dataclass(frozen=True)
class GraphSample:
    memories: list[records.State]
    centre: records.State | None
    near: list[str]
    """These are the ids of the memories nearest to the centre in meaning."""
    total: int


def graph_sample(client: Client, *, around: str = "", name: str = "") -> GraphSample:
    """Chooses no more memories than can be read: those around a name or a memory, or else the best linked."""
    with client.store.transaction() as connection:
        graph = MemoryGraph(connection, client.scope)
        total = graph.count()
        if around:
            start = graph.by_id([find_memory(connection, around, client.scope).id])
        else:
            start = graph.best_linked(1) if total > _TOO_MANY_TO_SAMPLE and not name else []
        centre = records.State.of(start[0]) if start else None
        near = graph.near_in_meaning(start[0], _NEAR_IN_MEANING) if start else []
        found: list[Memory]
        if name:
            found = graph.with_links(graph.mentioning(name, _NEIGHBOURHOOD), _NEIGHBOURHOOD + _OF_ONE_NAME)
        elif centre:
            namesakes = [memory for each in names_of(centre)[:4] for memory in graph.mentioning(each, _OF_ONE_NAME)]
            found = graph.with_links(graph.with_links(start, _NEIGHBOURHOOD) + near + namesakes, _NEIGHBOURHOOD)
        else:
            found = graph.with_links(graph.best_linked(2 * GRAPH_SIZE // 3), GRAPH_SIZE)
            found += graph.best_linked(GRAPH_SIZE - len(found), without=found)
    return GraphSample(list(map(records.State.of, found)), centre, [each.id for each in near if each in found], total)


def names_of(memory: records.State) -> list[str]:
    """Returns the entities that a chat model found in the memory, or else its capitalised names."""
    return memory.entities or names_in(memory.statement)


def daily_tokens(client: Client, days: int) -> dict[date, int]:
    """Returns the tokens that the scope and those below it spent on each of the last days."""
    with client.store.transaction() as connection:
        return tokens_by_day(connection, client.scope, client.clock() - timedelta(days=days + 1), client.settings.zone)


def daily_moods(client: Client, days: int) -> dict[str, dict[date, float]]:
    """Returns each mood's daily peak, for so many days up to the last that has one."""
    with client.store.transaction() as connection:
        return latest_moods(connection, client.scope, days)
