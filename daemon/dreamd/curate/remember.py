"""A person's own statement goes straight to long-term memory, or to core."""

from dataclasses import replace

from dreamd.checks.grounding import LONGEST_REQUESTED, doubt_about_wording
from dreamd.checks.matching import about_the_same_person
from dreamd.curate.desk import Act
from dreamd.errors import UsageError
from dreamd.models.judge import judge
from dreamd.models.meaning import replaces
from dreamd.recall.context import CORE_BYTES, CORE_LINES
from dreamd.scopes import lineage
from dreamd.store.cases import add_case_for
from dreamd.store.evidence import store_words
from dreamd.store.memories import new_memory_id, one_for_each_message
from dreamd.store.records import Change, Kind, Memory, Source, Tier
from dreamd.store.tables import in_scope, memories, within_reach
from dreamd.text.compare import content_terms, says_the_same
from dreamd.text.dates import absolute_dates
from dreamd.text.redact import safe_line
from dreamd.text.statements import plain_kind, without_request
from dreamd.text.words import words

_LIKEST = 5


def remember(act: Act, scope: str, text: str, *, core: bool = False, kind: Kind | None = None) -> Memory:
    """A memory that already says it is affirmed instead, and one that it contradicts is superseded."""
    new = stated(act, scope, text, kind=kind)
    current = act.memories(in_scope(memories, scope), memories.c.status == "current")
    same = next(
        (each for each in current if not each.speaker and says_the_same(each.text, new.text, close=False)), None
    )
    tier: Tier = "core" if core or (same and same.tier == "core") else "long-term"
    if same:
        sources = one_for_each_message((*new.sources, *same.sources))
        affirmed = replace(new, id=same.id, kind=kind or same.kind, tier=tier, version=same.version + 1)
        affirmed = replace(affirmed, related=same.related, entities=same.entities, sources=sources)
        memory = act.commit(Change("reinforce", same, affirmed, "a person said it again", new.sources))
    else:
        memory = act.commit(Change("add", None, replace(new, tier=tier), "a person asked for it", new.sources))
    retire_contradicted(act, memory)
    add_case_for(act.connection, memory, act.now)
    if core:
        require_room_in_core(act, scope)
    return memory


def make_core(act: Act, memory: Memory) -> None:
    if memory.status != "current" or memory.tier == "core":
        raise UsageError(f"memory {memory.id} is {memory.status if memory.status != 'current' else 'core already'}")
    core = act.change("promote", memory, "a person made it core", tier="core", explicit=True, ruled_at=act.now)
    add_case_for(act.connection, core, act.now)
    require_room_in_core(act, memory.scope)


def stated(act: Act, scope: str, text: str, *, kind: Kind | None = None) -> Memory:
    """Stores the words as evidence, and gives the memory that they make, not yet committed."""
    if len(text) > 2 * LONGEST_REQUESTED:
        raise UsageError(f"one memory may have at most {LONGEST_REQUESTED:,} characters")
    said = safe_line(text)
    statement = absolute_dates(without_request(said), act.now.astimezone(act.settings.zone).date())
    if not words(statement):
        raise UsageError("the text has no words")
    if doubt := doubt_about_wording(statement, (), act.settings.zone, explicit=True, verbatim=False):
        raise UsageError(f"this cannot be remembered: {doubt}")
    source = store_words(act.connection, scope, said, act.run.kind, act.now)
    return Memory(
        id=new_memory_id(scope, source.message_id, statement),
        scope=scope,
        text=statement,
        speaker=None,
        kind=kind or plain_kind(statement, judge([statement], [set()])[0].kind),
        tier="long-term",
        status="current",
        worth=1.0,
        explicit=True,
        said_at=act.now,
        touched_at=act.now,
        ruled_at=act.now,
        sources=(source,),
    )


def retire_contradicted(act: Act, memory: Memory) -> None:
    for other in likest(act, memory):
        older, newer = sorted((other, memory), key=lambda each: each.said_at)
        if not about_the_same_person(older, newer):
            continue
        if replaces(older.statement, newer.statement, newer.sources[0].quote) == "surely":
            supersede(act, older, newer, "a later statement says otherwise", newer.sources[:1])
            if older is memory:
                return


def likest(act: Act, memory: Memory) -> list[Memory]:
    """The current memories of its scope that share the most of their words with it."""
    terms = content_terms(memory.statement)

    def overlap(other: Memory) -> float:
        return len(terms & content_terms(other.statement)) / max(1, len(terms | content_terms(other.statement)))

    current = act.memories(in_scope(memories, memory.scope), memories.c.status == "current", memories.c.id != memory.id)
    return sorted(filter(overlap, current), key=overlap, reverse=True)[:_LIKEST]


def supersede(act: Act, old: Memory, successor: Memory, reason: str, evidence: tuple[Source, ...]) -> None:
    act.change("supersede", old, reason, evidence, **old.ended_by(successor))


def require_room_in_core(act: Act, scope: str) -> None:
    """Core is always in the prompt, so it must always fit."""
    core = act.memories(within_reach(memories, scope), memories.c.tier == "core", memories.c.status == "current")
    for below in {memory.scope for memory in core}:
        seen = [memory for memory in core if memory.scope in lineage(below)]
        if len(seen) > CORE_LINES or sum(len(memory.text.encode()) for memory in seen) > CORE_BYTES:
            raise UsageError(
                f"the core of {below} is full at {CORE_LINES} memories or {CORE_BYTES:,} bytes; forget one first"
            )
