"""Carries out a person's decisions on memories and on items of the inbox, and takes them back."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from dreamd.api import records
from dreamd.api.client import Client
from dreamd.errors import DreamdError, UsageError
from dreamd.scopes import person_of
from dreamd.store.records import Kind

Action = Literal[
    "keep", "reword", "drop", "everywhere", "share", "unshare", "core", "uncore", "dispute", "restore", "kind"
]
# The other actions take one memory at a time.
_FOR_MANY = ("keep", "drop", "share", "unshare", "dispute")


@dataclass
class Outcome:
    """Collects what one decision did. A part that is refused does not hold up the others."""

    acts: list[records.Act] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """These memories were marked as reviewed, which is no run."""
    returned: list[str] = field(default_factory=list)
    """These memories were put back into the review."""
    errors: list[DreamdError] = field(default_factory=list)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except DreamdError as error:
            self.errors.append(error)


def decide(
    client: Client, action: Action, entries: Iterable[str | int], *, text: str = "", kind: Kind = "fact"
) -> Outcome:
    """Does one thing to each entry, which is a memory's id or the number of an item of the inbox.

    An item is applied first, unless it is dropped, and then its new line is treated as any other.
    """
    outcome, ids = Outcome(), []
    for entry in dict.fromkeys(entries):
        if isinstance(entry, str):
            ids.append(entry)
            continue
        with outcome.attempt():
            act = _decide_item(client, action, entry, text)
            outcome.acts.append(act)
            added = {change.memory for change in act.changes if change.operation == "add"}
            current = [each.id for each in act.memories if each.status == "current"]
            ids += [key for key in current if key in added or action == "keep"]
    for group in [ids] if ids and action in _FOR_MANY else [[key] for key in ids]:
        with outcome.attempt():
            if action == "keep":
                client.keep(*group)
                outcome.kept += group
            else:
                outcome.acts.append(_change(client, action, group, text, kind))
    return outcome


def take_back(client: Client, run_ids: Iterable[int], kept: Sequence[str]) -> Outcome:
    """Reverses a decision: what it kept returns to the review, and its runs are undone, newest first."""
    outcome = Outcome()
    if kept:
        with outcome.attempt():
            client.keep(*kept, kept=False)
            outcome.returned += kept
    for run_id in sorted(run_ids, reverse=True):
        with outcome.attempt():
            outcome.acts.append(client.undo(run_id))
    return outcome


def brings_a_line(item: records.Item) -> bool:
    """Tells whether the item adds a memory, without which it can only be kept or dropped."""
    return any(change.old is None for change in item.changes)


def _decide_item(client: Client, action: Action, item_id: int, text: str) -> records.Act:
    item = next((each for each in client.inbox() if each.id == item_id), None)
    if not item:
        raise UsageError("that proposal no longer waits: it was decided elsewhere, or withdrawn")
    if action not in ("keep", "drop") and not brings_a_line(item):
        raise UsageError("a proposal that brings no new line can only be applied or rejected")
    if action == "reword" and not text.strip():
        raise UsageError("the text has no words")
    return client.decide(item_id, apply=action != "drop")


def _change(client: Client, action: Action, ids: Sequence[str], text: str, kind: Kind) -> records.Act:
    match action:
        case "reword":
            return client.correct(ids[0], text)
        case "drop":
            return client.forget(*ids)
        case "everywhere":
            return client.move(ids[0], person_of(client.why(ids[0]).scope))
        case "share" | "unshare":
            return client.share(*ids, shared=action == "share")
        case "core":
            return client.make_core(ids[0])
        case "uncore":
            return client.leave_core(ids[0])
        case "dispute":
            return client.dispute(*ids)
        case "restore":
            return client.restore(ids[0])
        case "kind":
            return client.set_kind(ids[0], kind)
    raise UsageError(f"{action} is no action")
