"""Gathers runs with what they changed: one run, the last night, the failures, and a dream in progress."""

from dataclasses import dataclass, replace
from datetime import timedelta

from dreamd.api import records
from dreamd.api.browse.changes import (
    Prose,
    TextChange,
    one_for_each_memory,
    proposed_changes,
    text_changes,
    with_memory_texts,
)
from dreamd.api.browse.quotes import Quote, quotes_of, without_forgotten_subjects
from dreamd.api.client import Client
from dreamd.store import ledger, runs
from dreamd.store.backlog import backlog_progress
from dreamd.store.database import Connection
from dreamd.store.inbox import count_waiting_items, items_in
from dreamd.store.locks import is_dreaming
from dreamd.store.queue import find_order

_REFUSALS_SHOWN, _RUNS_SEARCHED = 20, 200
_ONE_NIGHT, _RECENT = timedelta(hours=6), timedelta(hours=36)


@dataclass(frozen=True)
class Refusal:
    text: str
    reason: str
    evidence: list[Quote]


@dataclass(frozen=True)
class RunReport:
    run: records.Run
    reflection: records.Reflection | None
    changes: list[TextChange]
    total: int
    """The run changed so many memories, of which `changes` has one page."""
    conflicts: list[Prose]
    """An undo left these memories as they were."""
    refusals: list[Refusal]
    refused: int
    held: int
    undone_by: int | None


def run_report(client: Client, run_id: int, *, offset: int = 0, limit: int, masked: bool = True) -> RunReport:
    """Returns a run with one page of its changes. If `masked`, it lacks the words of what is now forgotten."""
    with client.store.transaction() as connection:
        run = runs.find_run(connection, run_id, client.scope)
        changes, total = _changes_of(connection, run, offset, limit, masked)
        reflection = runs.reflection_of(connection, run)
        thoughts = reflection and without_forgotten_subjects(connection, run.scope, reflection.text)
        refusals = runs.load_refusals(connection, run, limit=_REFUSALS_SHOWN)
        report = RunReport(
            run=_as_shown(connection, run),
            reflection=records.Reflection.of(reflection, text=thoughts) if thoughts else None,
            changes=changes,
            total=total,
            conflicts=[],
            refusals=[Refusal(each.text, each.reason, quotes_of(each.evidence)) for each in refusals],
            refused=runs.count_refusals(connection, run),
            held=count_waiting_items(connection, run.scope, run),
            undone_by=runs.undone_by(connection, run),
        )
    return replace(report, conflicts=[with_memory_texts(client, each) for each in run.read.get("conflicts", ())])


def _changes_of(
    connection: Connection, run: runs.Run, offset: int, limit: int, masked: bool
) -> tuple[list[TextChange], int]:
    """Returns one page of the run's changes and their number. A decision that changed no memory gives its item."""
    changes = one_for_each_memory([entry.change for entry in ledger.entries_of_run(connection, run)])
    if changes or "item" not in run.read:
        return text_changes(connection, run.scope, changes[offset : offset + limit], masked=masked), len(changes)
    items = [item for item in items_in(connection, run.scope) if item.id == run.read["item"]]
    proposed = [change for item in items for change in proposed_changes(item)]
    if run.kind == "reject":
        reason = "this was proposed, and memory stays as it was"
        proposed = [replace(change, effect="rejected", reason=reason) for change in proposed]
    return proposed[offset : offset + limit], len(proposed)


def _as_shown(connection: Connection, run: runs.Run) -> records.Run:
    """Shows a dream whose process has gone as failed, which the store records only when the next one starts."""
    if run.outcome == "running" and not is_dreaming(connection, run.scope):
        return records.Run.of(
            run, outcome="failed", reason="it died before it ended: its process was killed or crashed"
        )
    return records.Run.of(run)


def failed_dreams(client: Client) -> list[records.Run]:
    """Returns the failures that no later dream has made good."""
    with client.store.transaction() as connection:
        latest = [_as_shown(connection, run) for run in runs.latest_dreams(connection, client.scope)]
    return [run for run in latest if run.outcome == "failed"]


@dataclass(frozen=True)
class LastNight:
    dreams: list[records.Run]
    unread: int
    is_recent: bool


def last_night(client: Client) -> LastNight:
    """Returns the last dream that changed something and the others of its night, or else the last quiet one."""
    with client.store.transaction() as connection:
        others: list[runs.Outcome] = ["skipped", "running", "done", "failed"]
        dreams = runs.list_runs(connection, client.scope, without=[*others, "quiet"], limit=_RUNS_SEARCHED)
        dreams = dreams or runs.list_runs(connection, client.scope, without=others, limit=1)
        _, unread = backlog_progress(connection, client.scope, "below")
    night = [records.Run.of(run) for run in dreams if abs(dreams[0].started_at - run.started_at) < _ONE_NIGHT]
    return LastNight(night, unread, is_recent=not night or client.clock() - night[0].started_at < _RECENT)


def run_list(client: Client, *, offset: int, limit: int) -> tuple[list[tuple[records.Run, list[TextChange]]], int]:
    """Returns one page of the runs that were not skipped, and their number. An act comes with its first change."""
    with client.store.transaction() as connection:
        page = [
            (_as_shown(connection, run), _changes_of(connection, run, 0, 1, True)[0] if run.outcome == "done" else [])
            for run in runs.list_runs(connection, client.scope, without=["skipped"], offset=offset, limit=limit)
        ]
        return page, runs.count_runs(connection, client.scope, without=["skipped"])


def reading_progress(client: Client, scope: str) -> tuple[int, int]:
    """Returns how many waiting messages of the scope a dream has read, and how many there are."""
    with client.store.transaction() as connection:
        return backlog_progress(connection, scope)


def unread_by_job(client: Client, job_id: int) -> list[str]:
    """Names the sources, files and lines that an ordered dream could not read."""
    with client.store.transaction() as connection:
        return find_order(connection, job_id, client.scope).unread
