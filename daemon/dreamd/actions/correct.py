"""A memory that is wrong is replaced or demoted. Its copies, and insights drawn from it, follow."""

from dataclasses import replace
from typing import Literal

from dreamd.actions.act import Act
from dreamd.actions.remember import require_room_in_core, retire_contradicted, stated, supersede
from dreamd.checks import insights_on, is_copy, lookalikes
from dreamd.errors import UsageError
from dreamd.store.affect import BY_A_CORRECTION, frustrate
from dreamd.store.cases import add_case_for
from dreamd.store.inbox import drop_edits_of
from dreamd.store.records import REMOVED, REVIVED_BY_REQUEST, Change, Memory, removed_as


def correct(act: Act, wrong: Memory, text: str) -> Memory:
    if wrong.superseded_by:
        raise UsageError(f"memory {wrong.id} was already replaced by {wrong.superseded_by}; correct that one")
    new = stated(act, wrong.scope, text, kind=None if wrong.kind == "insight" else wrong.kind)
    if wrong.speaker:
        new = replace(
            new, speaker=wrong.speaker, text=f"{wrong.speaker}: {new.text.removeprefix(f'{wrong.speaker}: ')}"
        )
    if new.text == wrong.text and wrong.lasting:
        raise UsageError(f"memory {wrong.id} already says that")
    others = act.memories(wrong.scope, "below")
    new = replace(new, tier="core" if wrong.tier == "core" else "long-term", shared=wrong.shared)
    act.commit(Change("add", None, new, "a person corrected an earlier memory", new.sources))
    live = [each for each in others if each.status in ("current", "faded") and each.id != wrong.id]
    copies = [each for each in live if is_copy(each, wrong) or (each.scope == new.scope and is_copy(each, new))]
    # What was forgotten must not show again as history.
    replaced = copies if wrong.status in REVIVED_BY_REQUEST else [wrong, *copies]
    for each in replaced:
        supersede(act, each, new, "a person corrected it", new.sources)
    for insight in insights_on(replaced, others):
        _remove(act, insight, "disputed", "what it rested on was corrected")
    retire_contradicted(act, new)
    act.list_lookalikes([each for each in lookalikes(wrong, _in_sight(act, wrong)) if each.id != new.id], "forget")
    add_case_for(act.connection, new, act.now, wrong)
    require_room_in_core(act, new.scope)
    frustrate(act.connection, act.settings, wrong.scope, BY_A_CORRECTION, act.now, act.now)
    return new


def dispute(act: Act, memory: Memory) -> None:
    if memory.status != "current":
        raise UsageError(f"memory {memory.id} is {memory.status}, so no agent is told it")
    remove(act, memory, "disputed", "a person disputed it")
    frustrate(act.connection, act.settings, memory.scope, BY_A_CORRECTION, act.now, act.now)


def remove(act: Act, memory: Memory, status: Literal["disputed", "forgotten"], reason: str) -> None:
    # What is wrong in a project may be right elsewhere. What is forgotten must go from its sight.
    others = act.memories(memory.scope, "line" if status == "forgotten" else "below")
    spared = (*REVIVED_BY_REQUEST, "purged") if status == "forgotten" else (*REMOVED, "superseded", "expired")
    copies = [each for each in others if each.id != memory.id and each.status not in spared and is_copy(each, memory)]
    gone = [memory, *copies]
    for each in gone:
        _remove(act, each, status, reason if each is memory else f"it is a copy of {memory.id}")
    act.list_lookalikes(lookalikes(memory, _in_sight(act, memory)), "forget" if status == "forgotten" else "dispute")
    for insight in insights_on(gone, others):
        _remove(act, insight, status, "what it rested on is gone")


def _in_sight(act: Act, memory: Memory) -> list[Memory]:
    return act.memories(memory.scope, "line", "current")


def _remove(act: Act, memory: Memory, status: Literal["disputed", "forgotten"], reason: str) -> None:
    operation: Literal["dispute", "forget"] = "forget" if status == "forgotten" else "dispute"
    act.change(operation, memory, reason, **removed_as(status, act.now))
    # They can no longer apply, and would go on showing its words.
    drop_edits_of(act.connection, memory.scope, "person", [memory.id])
