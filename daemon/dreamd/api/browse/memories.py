"""Gathers memories for the list, for the view of the prompt and for the graph."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import get_args

from dreamd.api import records
from dreamd.api.client import Client
from dreamd.dream.scores import USE_QUERIES, USE_RECALLS, USE_SCORE
from dreamd.errors import UsageError
from dreamd.publish.context import MOST_HOOK_BYTES, hook_bytes
from dreamd.store.memories import MemoryFilter, MemoryGraph, count_episodic, filter_memories, find_memory
from dreamd.store.records import SURE_WORTH, Kind, Memory, Status, Tier
from dreamd.text.analysis import names_in

FILTER_CHOICES = {
    "tier": ("lasting", *get_args(Tier), "any"),
    "status": (*(each for each in get_args(Status) if each != "purged"), "any"),
    "kind": ("any", *get_args(Kind)),
}
GRAPH_SIZE = 36
_NEIGHBOURHOOD, _OF_ONE_NAME, _NEAR_IN_MEANING = 24, 8, 5
# From so many memories on, a sample of the whole says nothing.
_TOO_MANY_TO_SAMPLE = 1000
_RESULTS_SEARCHED = 100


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
    tier, status, kind = ("" if chosen[name] == "any" else chosen[name] for name in ("tier", "status", "kind"))
    wanted = MemoryFilter(only, tier, status, kind, words)
    with client.store.transaction() as connection:
        found, total = filter_memories(connection, client.scope, wanted, offset=offset, limit=limit)
        if offset and not found:
            _, total = filter_memories(connection, client.scope, wanted, offset=0, limit=1)
    if by_meaning := bool(words and not total and not offset):
        searcher = client.within(only) if only else client
        results = searcher.recall(words, limit=_RESULTS_SEARCHED, peek=True, everywhere=not only)
        ids = [result.id for result in results if result.id]
        with client.store.transaction() as connection:
            wanted = replace(wanted, words="", ids=ids)
            found, _ = filter_memories(connection, client.scope, wanted, offset=0, limit=len(ids))
        found = sorted(found, key=lambda memory: ids.index(memory.id))[:limit]
        total = len(found)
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
class PromptView:
    block: str
    lines: int
    size: int
    most_bytes: int
    left_out: list[records.State]
    """This is one page of the long-term memories that the scope sees and the block lacks."""
    total_left_out: int
    episodic: int


def prompt_view(client: Client, *, offset: int, limit: int) -> PromptView:
    """Returns the block that the scope's agents are given, with what it leaves out."""
    context = client.context()
    others = MemoryFilter(
        tier="lasting", status="current", without=[each.id for each in context.memories], reach="seen"
    )
    with client.store.transaction() as connection:
        left_out, total = filter_memories(connection, client.scope, others, offset=offset, limit=limit)
        return PromptView(
            block=context.text,
            lines=len(context.memories),
            size=hook_bytes(context.text),
            most_bytes=MOST_HOOK_BYTES,
            left_out=list(map(records.State.of, left_out)),
            total_left_out=total,
            episodic=count_episodic(connection, client.scope),
        )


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
