"""Takes what a person decides on any page, and tells them all that it changed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response
from pydantic import BaseModel, Field

from dreamd.api import Client, DreamdError, UsageError, records
from dreamd.api.browse.changes import with_memory_texts
from dreamd.api.browse.runs import run_report
from dreamd.scopes import person_of
from dreamd.text.clean import clean
from dreamd.web.site.visit import PAGE_SIZE, Notice, OnceRoute, Writer, local

router = APIRouter(route_class=OnceRoute)
Action = Literal[
    "keep", "reword", "drop", "everywhere", "share", "unshare", "core", "uncore", "dispute", "restore", "kind"
]
_HEADINGS: dict[Action, str] = {
    "keep": "Kept.",
    "reword": "Reworded. No dream will rewrite it.",
    "drop": "Dropped. No agent is told it.",
    "everywhere": "Moved to all projects.",
    "share": "Shared with the repository's files.",
    "unshare": "No longer shared.",
    "core": "Made core. It is in every prompt.",
    "uncore": "Taken out of core.",
    "dispute": "Disputed. It has left the prompt, and recall marks it.",
    "restore": "Restored.",
    "kind": "Filed as another kind.",
}
_HEADINGS_FOR_ITEMS: dict[Action, str] = {"keep": "Applied.", "drop": "Rejected. Memory stays as it was."}
_Entry = Annotated[str, Field(pattern=r"^([a-z]{10}|[0-9]{1,15})$")]


class Decision(BaseModel):
    action: Action
    entry: list[_Entry] = Field([], max_length=PAGE_SIZE)
    """Each is a memory's id, or the number of an item of the inbox."""
    text: str = ""
    kind: Literal["fact", "preference", "decision", "rule", "event"] = "fact"
    back: str = "/"


@dataclass
class _Outcome:
    """Collects the acts of one form. One that is refused does not hold up the others."""

    memory: Client
    acts: list[records.Act] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except DreamdError as error:
            self.problems.append(str(error))

    def notice(self, heading: str, named: Sequence[str] = (), typed: dict[str, str] | None = None) -> Notice:
        changed = {each.id for act in self.acts for each in act.memories}
        # An undo's notes are its conflicts, which its report has.
        notes = [note for act in self.acts if act.kind != "undo" for note in act.notes]
        notes += [
            f"A file was not written: {why}. The full check under Health says more."
            for act in self.acts
            for why in act.unwritten
        ]
        return Notice(
            heading=heading if self.acts or named else "Nothing was changed.",
            reports=[run_report(self.memory, act.id, limit=PAGE_SIZE, masked=False) for act in self.acts],
            named=[with_memory_texts(self.memory, key) for key in named if key not in changed],
            notes=[with_memory_texts(self.memory, note) for note in dict.fromkeys(notes)],
            problems=[with_memory_texts(self.memory, problem) for problem in self.problems],
            kept=self.kept,
            typed=typed if typed and self.problems else {},
        )


@router.post("/decide")
def decide(visit: Writer, decision: Annotated[Decision, Form()]) -> Response:
    """Does one thing to the chosen memories. An item is applied first, and then its new line is treated as any."""
    outcome, ids = _Outcome(visit.memory), []
    if not decision.entry:
        outcome.problems.append("no row was chosen; tick some first")
    for entry in dict.fromkeys(decision.entry):
        with outcome.attempt():
            ids += _decide_item(outcome, int(entry), decision) if entry.isdecimal() else [entry]
    # Moving takes one memory at a time, and so does anything that needs words or a kind.
    together = decision.action in ("keep", "drop", "share", "unshare", "dispute")
    for group in [ids] if together and ids else [[key] for key in ids]:
        with outcome.attempt():
            _decide_memories(outcome, group, decision)
    back = local(decision.back)
    for change in (change for act in outcome.acts for change in act.changes):
        if back.path == f"/memories/{change.memory}" and change.new.superseded_by:
            back = back.replace(path=f"/memories/{change.new.superseded_by}")
    typed = dict.fromkeys(decision.entry, clean(decision.text)) if decision.action == "reword" else None
    headings = _HEADINGS | (_HEADINGS_FOR_ITEMS if all(map(str.isdecimal, decision.entry)) else {})
    return visit.tell(outcome.notice(headings[decision.action], outcome.kept, typed), str(back))


def _decide_item(outcome: _Outcome, item_id: int, decision: Decision) -> list[str]:
    """Applies or rejects the item, and returns the memories that the action then goes on to."""
    item = next((each for each in outcome.memory.inbox() if each.id == item_id), None)
    if not item:
        raise UsageError("that proposal no longer waits: it was decided elsewhere, or withdrawn")
    if decision.action not in _HEADINGS_FOR_ITEMS and all(change.old for change in item.changes):
        raise UsageError("a proposal that brings no new line can only be applied or rejected")
    if decision.action == "reword" and not decision.text.strip():
        raise UsageError("the text has no words")
    act = outcome.memory.decide(item_id, apply=decision.action != "drop")
    outcome.acts.append(act)
    added = {change.memory for change in act.changes if change.operation == "add"}
    current = [each.id for each in act.memories if each.status == "current"]
    return [key for key in current if key in added or decision.action == "keep"]


def _decide_memories(outcome: _Outcome, ids: list[str], decision: Decision) -> None:
    memory, (first, *more) = outcome.memory, ids
    match decision.action:
        case "keep":
            memory.keep(first, *more)
            outcome.kept += ids
            return
        case "reword":
            act = memory.correct(first, decision.text)
        case "drop":
            act = memory.forget(first, *more)
        case "everywhere":
            act = memory.move(first, person_of(memory.scope))
        case "share" | "unshare":
            act = memory.share(first, *more, shared=decision.action == "share")
        case "core":
            act = memory.make_core(first)
        case "uncore":
            act = memory.leave_core(first)
        case "dispute":
            act = memory.dispute(first, *more)
        case "restore":
            act = memory.restore(first)
        case "kind":
            act = memory.set_kind(first, decision.kind)
    outcome.acts.append(act)


@router.post("/remember")
def remember(
    visit: Writer,
    text: Annotated[str, Form()] = "",
    into: Annotated[str, Form()] = "",
    back: Annotated[str, Form()] = "/",
) -> Response:
    outcome = _Outcome(visit.memory.within(into) if into else visit.memory)
    with outcome.attempt():
        outcome.acts.append(outcome.memory.remember(text))
    return visit.tell(outcome.notice(f"Remembered in {outcome.memory.scope}.", typed={"remember": clean(text)}), back)


class Undo(BaseModel):
    run: list[Annotated[int, Field(ge=1, le=10**15)]] = []
    kept: list[_Entry] = []
    back: str = "/"


@router.post("/undo")
def undo(visit: Writer, wanted: Annotated[Undo, Form()]) -> Response:
    outcome, returned = _Outcome(visit.memory), []
    if wanted.kept:
        with outcome.attempt():
            visit.memory.keep(*wanted.kept, kept=False)
            returned = wanted.kept
    for run_id in sorted(wanted.run, reverse=True):
        with outcome.attempt():
            outcome.acts.append(visit.memory.undo(run_id))
    return visit.tell(outcome.notice("Undone." if wanted.run else "Back in the review.", returned), wanted.back)
