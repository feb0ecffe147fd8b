"""Takes what a person decides on any page, and tells them all that it changed."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response
from pydantic import BaseModel, Field

from dreamd.api import Client, UsageError, review
from dreamd.api.browse.changes import with_memory_texts
from dreamd.api.browse.runs import run_report
from dreamd.api.review import Action, Outcome
from dreamd.text.clean import clean
from dreamd.web.site.visit import PAGE_SIZE, Notice, OnceRoute, Writer, local

router = APIRouter(route_class=OnceRoute)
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


def _notice(memory: Client, outcome: Outcome, heading: str, typed: dict[str, str] | None = None) -> Notice:
    acts, named = outcome.acts, outcome.kept + outcome.returned
    changed = {each.id for act in acts for each in act.memories}
    # An undo's notes are its conflicts, which its report has.
    notes = [note for act in acts if act.kind != "undo" for note in act.notes]
    notes += [
        f"A file was not written: {why}. The full check under Health says more."
        for act in acts
        for why in act.unwritten
    ]
    return Notice(
        heading=heading if acts or named else "Nothing was changed.",
        reports=[run_report(memory, act.id, limit=PAGE_SIZE, masked=False) for act in acts],
        named=[with_memory_texts(memory, key) for key in named if key not in changed],
        notes=[with_memory_texts(memory, note) for note in dict.fromkeys(notes)],
        problems=[with_memory_texts(memory, str(error)) for error in outcome.errors],
        kept=outcome.kept,
        typed=typed if typed and outcome.errors else {},
    )


@router.post("/decide")
def decide(visit: Writer, decision: Annotated[Decision, Form()]) -> Response:
    entries = [int(entry) if entry.isdecimal() else entry for entry in decision.entry]
    outcome = review.decide(visit.memory, decision.action, entries, text=decision.text, kind=decision.kind)
    if not entries:
        outcome.errors.append(UsageError("no row was chosen; tick some first"))
    back = local(decision.back)
    for change in (change for act in outcome.acts for change in act.changes):
        if back.path == f"/memories/{change.memory}" and change.new.superseded_by:
            back = back.replace(path=f"/memories/{change.new.superseded_by}")
    typed = dict.fromkeys(decision.entry, clean(decision.text)) if decision.action == "reword" else None
    headings = _HEADINGS | (_HEADINGS_FOR_ITEMS if all(map(str.isdecimal, decision.entry)) else {})
    return visit.tell(_notice(visit.memory, outcome, headings[decision.action], typed), str(back))


@router.post("/remember")
def remember(
    visit: Writer,
    text: Annotated[str, Form()] = "",
    into: Annotated[str, Form()] = "",
    back: Annotated[str, Form()] = "/",
) -> Response:
    memory, outcome = visit.memory.within(into) if into else visit.memory, Outcome()
    with outcome.attempt():
        outcome.acts.append(memory.remember(text))
    return visit.tell(_notice(memory, outcome, f"Remembered in {memory.scope}.", {"remember": clean(text)}), back)


class Undo(BaseModel):
    run: list[Annotated[int, Field(ge=1, le=10**15)]] = []
    kept: list[_Entry] = []
    back: str = "/"


@router.post("/undo")
def undo(visit: Writer, wanted: Annotated[Undo, Form()]) -> Response:
    outcome = review.take_back(visit.memory, wanted.run, wanted.kept)
    return visit.tell(_notice(visit.memory, outcome, "Undone." if wanted.run else "Back in the review."), wanted.back)
