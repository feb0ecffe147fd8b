"""Recall: memories and evidence together, best first."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime

from sqlalchemy import Connection, Text, cast, insert, select

from dreamd.config.schema import Settings
from dreamd.errors import UsageError
from dreamd.models.embedder import Embedder
from dreamd.recall.forgotten import without_mentions
from dreamd.recall.ranking import Hit, find_hits
from dreamd.recall.vectors import require_model
from dreamd.scopes import person_of
from dreamd.store.database import Store
from dreamd.store.memories import SOURCE_COLUMNS, load_memories, memories_as_of, source_from
from dreamd.store.records import Memory, Source
from dreamd.store.reflections import load_reflections
from dreamd.store.tables import memories, messages, recalls, reflections, seen_from, sources
from dreamd.text.clean import clean
from dreamd.text.dates import absolute_dates
from dreamd.text.redact import redact
from dreamd.text.words import search_terms

LONGEST_QUERY = 20_000
_ASKS_ABOUT_A_DAY = search_terms(
    "work happened talk discuss done get up go day remind summary summarise summarize tell"
)
_OUT_OF_DATE = ("superseded", "disputed")
# What was distilled goes before raw talk, and what has been replaced after what replaced it.
_LASTING, _EPISODIC, _OUTDATED, _REPLY = 1.25, 1.05, 0.6, 0.85


@dataclass(frozen=True)
class Query:
    text: str
    scope: str
    limit: int = 10
    budget: int | None = None
    """In tokens, for the results' texts."""
    as_of: datetime | None = None


@dataclass(frozen=True)
class Result:
    text: str
    score: float
    sources: tuple[Source, ...]
    memory: Memory | None
    superseded: bool
    cosine: float
    day: date | None = None
    """Set for a reflection."""


def recall(store: Store, embedder: Embedder, settings: Settings, query: Query, now: datetime) -> list[Result]:
    """Leaves no trace; see `record_use`."""
    if len(query.text) > LONGEST_QUERY:
        raise UsageError(f"a query may have at most {LONGEST_QUERY:,} characters")
    if not (words := redact(clean(query.text))):
        return []
    vectors = embedder.embed([words])
    terms = set(search_terms(words))
    with store.transaction() as connection:
        require_model(connection, embedder, vectors)
        hits = find_hits(connection, query.scope, terms, vectors[0], max(100, 3 * query.limit), query.as_of)
        hits = [hit for hit in hits if hit.bm25 or hit.cosine >= settings.embedding.relevant_above]
        found = [*_memory_results(connection, query, hits, terms), *_message_results(connection, query, hits)]
        days = _reflections(connection, query, words, now.astimezone(settings.zone).date())
        forgotten = load_memories(connection, seen_from(memories, query.scope), memories.c.status == "forgotten")
    return _within_limits(_without_forgotten([*days, *_without_repeats(found)], forgotten), query)


def _without_forgotten(results: Iterable[Result], forgotten: Sequence[Memory]) -> Iterator[Result]:
    """Only the sentences that give one away are left out of a message."""
    ids = {memory.id for memory in forgotten}
    for result in results:
        if result.memory or not forgotten:
            if not (result.memory and result.memory.id in ids):
                yield result
        elif text := without_mentions(result.text, forgotten):
            cited = (replace(each, quote=without_mentions(each.quote, forgotten)) for each in result.sources)
            yield replace(result, text=text, sources=tuple(cited))


def _reflections(connection: Connection, query: Query, words: str, today: date) -> list[Result]:
    """For a question about a day and nothing else."""
    dated = absolute_dates(words, today)
    days = re.findall(r"\d{4}-\d\d-\d\d", dated)
    if query.as_of or not days or not set(search_terms(dated)) <= {*days, *_ASKS_ABOUT_A_DAY}:
        return []
    found = load_reflections(connection, seen_from(reflections, query.scope), cast(reflections.c.day, Text).in_(days))
    return [Result(f"{each.day}: {each.text}", 1.0, each.evidence, None, False, 1.0, each.day) for each in found]


def record_use(store: Store, query: Query, results: Sequence[Result], now: datetime) -> None:
    """Counts towards long-term memory. The query itself is not kept."""
    digest = hashlib.sha256(" ".join(sorted(set(search_terms(clean(query.text))))).encode()).hexdigest()[:16]
    uses = [{"memory_id": result.memory.id, "relevance": result.cosine} for result in results if result.memory]
    if uses:
        with store.transaction() as connection:
            connection.execute(
                insert(recalls).values(person=person_of(query.scope), query_digest=digest, time=now), uses
            )


def _memory_results(connection: Connection, query: Query, hits: Sequence[Hit], terms: set[str]) -> Iterator[Result]:
    by_id = {hit.memory_id: hit for hit in hits if hit.memory_id}
    person = person_of(query.scope)
    if query.as_of:
        found = memories_as_of(connection, person, by_id, query.as_of)
    else:
        found = load_memories(connection, memories.c.person == person, memories.c.id.in_(by_id))
    scores = {memory.id: by_id[memory.id].score for memory in found}
    for memory in found:
        # A query that fits the old wording best is still asking for the current answer.
        if memory.superseded_by in scores:
            scores[memory.superseded_by] = max(scores[memory.superseded_by], scores[memory.id])
    for memory in found:
        if memory.status not in ("current", *_OUT_OF_DATE):
            continue
        superseded = memory.status != "current"
        weight = _OUTDATED if superseded else _LASTING if memory.lasting else _EPISODIC
        best_first = sorted(memory.sources, key=lambda source: -len(terms.intersection(search_terms(source.quote))))
        yield Result(
            memory.text, scores[memory.id] * weight, tuple(best_first), memory, superseded, by_id[memory.id].cosine
        )


def _message_results(connection: Connection, query: Query, hits: Sequence[Hit]) -> Iterator[Result]:
    best = {hit.message_id: hit for hit in sorted(hits, key=lambda hit: hit.score) if hit.message_id}
    person = person_of(query.scope)
    retired = select(sources).join(memories).where(memories.c.status.in_(_OUT_OF_DATE))
    retired = retired.where(sources.c.person == person, sources.c.message_id.in_(best))
    outdated = set() if query.as_of else {row.message_id for row in connection.execute(retired)}
    rows = select(*SOURCE_COLUMNS, messages.c.origin).where(messages.c.person == person, messages.c.id.in_(best))
    for row in connection.execute(rows):
        hit, superseded = best[row.message_id], row.message_id in outdated
        weight = _OUTDATED if superseded else _REPLY if row.origin == "agent" else 1.0
        yield Result(hit.text, hit.score * weight, (source_from(row, hit.text),), None, superseded, hit.cosine)


def _without_repeats(found: Sequence[Result]) -> list[Result]:
    """A memory stands for the messages that say little more than it does, and takes their place in the order."""
    results = dict(enumerate(found))
    citing = {
        source.message_id: (place, source)
        for place, result in results.items()
        if result.memory
        for source in result.sources
    }
    for place, result in enumerate(found):
        if not result.memory and (cited := citing.get(result.sources[0].message_id)):
            memory_place, source = cited
            if source.quote in result.text and 2 * len(source.quote) >= len(result.text):
                memory = results[memory_place]
                results[memory_place] = replace(memory, score=max(memory.score, result.score))
                del results[place]
    newest = sorted(results.values(), key=lambda result: [source.said_at for source in result.sources], reverse=True)
    distinct: dict[str, Result] = {}
    for result in sorted(newest, key=lambda result: -result.score):
        distinct.setdefault(result.text, result)
    return list(distinct.values())


def _within_limits(results: Iterable[Result], query: Query) -> list[Result]:
    kept: list[Result] = []
    tokens = 0
    for result in results:
        # About four bytes a token, which also holds roughly for scripts with wider characters.
        cost = len(result.text.encode()) // 4 + 1
        if query.budget is None or tokens + cost <= query.budget:
            kept.append(result)
            tokens += cost
        if len(kept) == query.limit:
            break
    return kept
