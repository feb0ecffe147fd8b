"""Searches memories and evidence together, and returns the best first."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from itertools import islice

from sqlalchemy import Connection

from dreamd.config.schema import Settings
from dreamd.errors import UsageError
from dreamd.models.cross_encoder import relevances
from dreamd.models.embedder import Embedder
from dreamd.recall.ranking import read_question, score_hits
from dreamd.recall.recency import current_first
from dreamd.recall.results import Result, ResultBuilder
from dreamd.recall.vectors import require_model
from dreamd.scopes import lineage, person_of
from dreamd.store.cases import keep_last_recall
from dreamd.store.database import Store
from dreamd.store.memories import memories_in, record_recall
from dreamd.store.records import Memory
from dreamd.store.runs import reflections_of_days
from dreamd.store.scopes import scopes_from
from dreamd.store.search import Search
from dreamd.text.analysis import mentions
from dreamd.text.clean import clean, one_line
from dreamd.text.dates import absolute_dates
from dreamd.text.redact import redact, safe_line
from dreamd.text.words import search_terms, sentences, words

LONGEST_QUERY = 20_000
_ASKS_ABOUT_A_DAY = search_terms(
    "work happened talk discuss done get up go day remind summary summarise summarize tell"
)
_DEPTH = 70
_RERANKED, _BY_A_LOGIT = 30, 0.1


@dataclass(frozen=True)
class Query:
    text: str
    scope: str
    limit: int = 10
    budget: int | None = None
    """It caps the results' texts, in tokens."""
    as_of: datetime | None = None
    everywhere: bool = False
    """It searches all scopes of the scope's person."""


def recall(store: Store, embedder: Embedder, settings: Settings, query: Query, now: datetime) -> list[Result]:
    """Searches memories and messages. It leaves no trace; see `record_use`."""
    if len(query.text) > LONGEST_QUERY:
        raise UsageError(f"a query may have at most {LONGEST_QUERY:,} characters")
    if not (words := redact(clean(query.text))):
        return []
    today, as_of, most = now.astimezone(settings.zone).date(), query.as_of, max(_RERANKED, 3 * query.limit)
    with store.transaction() as connection:
        person = person_of(query.scope)
        scopes = sorted({person, *scopes_from(connection, person)}) if query.everywhere else lineage(query.scope)
        question = read_question(connection, embedder, scopes, words, today)
        vectors = embedder.for_queries.embed([question.text])
        require_model(connection, embedder, vectors, storing=False)
        search = Search(connection, scopes, vectors[0], as_of)
        scored = score_hits(search, question, max(_DEPTH, most), settings.embedding.relevant_above)
        found = ResultBuilder(connection, person, question, as_of, settings.zone).results(scored, most)
        days = _reflections(connection, query, words, today)
        forgotten = memories_in(connection, query.scope, "person" if query.everywhere else "seen", status="forgotten")
    if settings.recall.rerank and found:
        found = _reranked(question.text, found)
    shown = list(islice(_without_forgotten([*days, *found], forgotten), most))
    return _within_limits(current_first(shown, question, query.limit), query)


def _reranked(question: str, found: Sequence[Result]) -> list[Result]:
    """Adds a cross-encoder's opinion to the scores. It knows nothing of speakers, dates or what is current."""
    best = found[:_RERANKED]
    logits = relevances(question, [result.text for result in best])
    raised = [
        replace(each, score=each.score + _BY_A_LOGIT * (logit - min(logits)))
        for each, logit in zip(best, logits, strict=True)
    ]
    return [*sorted(raised, key=lambda result: -result.score), *found[_RERANKED:]]


def _without_forgotten(results: Iterable[Result], forgotten: Sequence[Memory]) -> Iterator[Result]:
    """Leaves out forgotten memories, and the sentences of messages that give one away."""
    ids = {memory.id for memory in forgotten}
    for result in results:
        if result.memory or not forgotten:
            if not (result.memory and result.memory.id in ids):
                yield result
        elif text := without_mentions(result.text, forgotten):
            cited = (replace(each, quote=without_mentions(each.quote, forgotten)) for each in result.sources)
            yield replace(result, text=text, sources=tuple(cited))


def _reflections(connection: Connection, query: Query, words: str, today: date) -> list[Result]:
    """Returns the reflections for a question that asks about a day and nothing else."""
    dated = absolute_dates(words, today)
    days = re.findall(r"\d{4}-\d\d-\d\d", dated)
    if query.as_of or not days or not set(search_terms(dated)) <= {*days, *_ASKS_ABOUT_A_DAY}:
        return []
    found = reflections_of_days(connection, query.scope, days)
    return [Result(f"{each.day}: {each.text}", 1.0, each.evidence, None, False, 1.0, day=each.day) for each in found]


def record_use(store: Store, query: Query, results: Sequence[Result], now: datetime) -> None:
    """Counts towards long-term memory. Only a scope's latest query is kept, for a thumb to make a case of."""
    digest = hashlib.sha256(" ".join(sorted(set(search_terms(clean(query.text))))).encode()).hexdigest()[:16]
    used = {result.memory.id: result.cosine for result in results if result.memory and result.match}
    first = next(((each.text, each.memory.id if each.memory else None) for each in results), None)
    with store.transaction() as connection:
        record_recall(connection, query.scope, digest, used, now)
        keep_last_recall(connection, query.scope, safe_line(query.text), first, now)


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


def load_forgotten(connection: Connection, scope: str) -> list[Memory]:
    return memories_in(connection, scope, "seen", status="forgotten")


def without_mentions(text: str, forgotten: Sequence[Memory]) -> str:
    """Blanks the sentences that give a forgotten memory away. Returns an empty text if nothing else is left."""
    quotes = [one_line(source.quote) for memory in forgotten if memory.kind != "insight" for source in memory.sources]
    for sentence in sentences(text):
        said = one_line(sentence)
        quoted = any(quote in said or (len(words(said)) > 2 and said in quote) for quote in quotes)
        if quoted or any(mentions(said, memory.statement) for memory in forgotten):
            text = text.replace(sentence, "…")
    return text if words(text) else ""
