"""Turns scored hits into results: memories and messages in one order, the current before the outdated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, tzinfo

from sqlalchemy import Connection

from dreamd.recall.ranking import Question, Scored, fit
from dreamd.store.memories import linked_ids, memories_as_of, memories_by_id, outdated_quotes
from dreamd.store.records import OUT_OF_DATE, Memory, Source
from dreamd.store.search import Hit
from dreamd.text.analysis import content_terms, same_polarity
from dreamd.text.clean import one_line
from dreamd.text.words import search_terms

# What was distilled goes before raw talk, and a person's words before a reply.
_LASTING, _OUTDATED, _REPLY, _RELATED = 1.1, 0.7, 0.92, 0.5
_LONGEST_SUCCESSION, _LONGEST_ECHO = 100, 300
# A memory stands for its message unless the rest of the message fits the question much better.
_MATCH_TO_STAND_FOR = 0.8


@dataclass(frozen=True)
class Result:
    text: str
    score: float
    sources: tuple[Source, ...]
    memory: Memory | None
    superseded: bool
    cosine: float
    match: float = 0.0
    day: date | None = None
    """It is set for a reflection."""
    scope: str | None = None

    @property
    def said_at(self) -> datetime:
        return max(source.said_at for source in self.sources)


@dataclass(frozen=True)
class ResultBuilder:
    connection: Connection
    person: str
    question: Question
    as_of: datetime | None
    zone: tzinfo

    def results(self, scored: Sequence[Scored], most: int) -> list[Result]:
        """Returns memories and messages together, best first."""
        turns = {each.hit.message_id: each for each in scored if each.hit.message_id}
        leading = sorted((each for each in scored if each.hit.memory_id), key=lambda each: -each.match)[: most // 4]
        hits = {each.hit.memory_id or "": each for each in leading}
        remembered = list(self._memories(hits, turns))
        ended = [each.memory for each in remembered if each.memory and each.memory.status in OUT_OF_DATE]
        found = _without_repeats(remembered, list(self._messages(turns, most, ended)))
        return _one_for_each_text(found)

    def _messages(self, turns: dict[int, Scored], most: int, ended: Sequence[Memory]) -> Iterator[Result]:
        scores = {key: turn.strength + turn.around + self._fit(turn.hit) for key, turn in turns.items()}
        best = sorted(scores, key=lambda key: -scores[key])[:most]
        retired = () if self.as_of else outdated_quotes(self.connection, self.person, best)
        outdated = {key for key, quote in retired if self._is_asked_about(quote, turns[key].hit.text)}
        outdated |= {key for key in best for memory in ended if _echoes(turns[key].hit.source, memory)}
        for key in best:
            hit, match, _ = turns[key]
            weight = self._outdated_weight if key in outdated else _REPLY if hit.source.is_reply else 1.0
            yield Result(
                hit.text, scores[key] * weight, (hit.source,), None, key in outdated, hit.cosine, match, scope=hit.scope
            )

    def _fit(self, hit: Hit) -> float:
        return fit(self.question, hit.text, hit.speaker, [hit.time or hit.seen_at], self.zone)

    def _is_asked_about(self, quote: str, passage: str) -> bool:
        """Tells whether the quote is what the passage was found for.

        One outdated sentence does not outdate a long message.
        """
        asked = self.question.terms.keys() & search_terms(quote)
        return one_line(quote) in one_line(passage) and (bool(asked) or 2 * len(quote) >= len(passage))

    @property
    def _outdated_weight(self) -> float:
        return _OUTDATED if self.question.wants_the_latest else 1.0

    def _memories(self, hits: dict[str, Scored], turns: dict[int, Scored]) -> Iterator[Result]:
        found = self._load(hits.keys() | linked_ids(self.connection, self.person, list(hits)))
        scores = {key: self._score(found[key], own, turns) for key, own in hits.items() if key in found}
        best = next(iter(scores), None)
        linked = dict.fromkeys(found[best].related, scores[best] * _RELATED) if best else {}
        scores |= {key: max(score, scores.get(key, 0)) for key, score in linked.items() if key in found}
        for _ in range(_LONGEST_SUCCESSION):
            # A query that fits the old wording best is still asking for the current answer.
            successors = {
                found[key].superseded_by or "": score
                for key, score in sorted(scores.items(), key=lambda each: each[1])
                if found[key].status == "superseded"
            }
            found |= self._load(successors.keys() - found.keys())
            if not (
                raised := {
                    key: score for key, score in successors.items() if key in found and score > scores.get(key, 0)
                }
            ):
                break
            scores |= raised
        for key, score in scores.items():
            memory = found[key]
            if memory.status in ("current", "expired", *OUT_OF_DATE) and not memory.is_unfounded:
                outdated = memory.status != "current"
                weight = self._outdated_weight if outdated else _LASTING if memory.lasting else 1.0
                best_first = sorted(
                    memory.sources,
                    key=lambda source: -turns[source.message_id].match if source.message_id in turns else 0,
                )
                cosine, match = (hits[key].hit.cosine, hits[key].match) if key in hits else (0.0, 0.0)
                yield Result(
                    memory.text, score * weight, tuple(best_first), memory, outdated, cosine, match, scope=memory.scope
                )

    def _score(self, memory: Memory, own: Scored, turns: dict[int, Scored]) -> float:
        around = [turns[source.message_id].around for source in memory.sources if source.message_id in turns]
        times = [source.said_at for source in memory.sources]
        return (
            own.strength
            + max(around, default=own.alone)
            + fit(self.question, memory.text, memory.speaker, times, self.zone)
        )

    def _load(self, ids: set[str]) -> dict[str, Memory]:
        if not ids:
            return {}
        if self.as_of:
            return {each.id: each for each in memories_as_of(self.connection, self.person, ids, self.as_of)}
        return {each.id: each for each in memories_by_id(self.connection, self.person, ids)}


def _one_for_each_text(results: Sequence[Result]) -> list[Result]:
    """Keeps the best of each text, best first. Words that hold again are not shown as outdated."""
    current = {each.text: each for each in results if each.memory and not each.superseded}
    newest = sorted(results, key=lambda result: result.said_at, reverse=True)
    distinct: dict[str, Result] = {}
    for result in sorted(newest, key=lambda result: -result.score):
        shown = current.get(result.text, result) if result.superseded else result
        distinct.setdefault(result.text, replace(shown, score=result.score))
    return list(distinct.values())


def _echoes(said: Source, memory: Memory) -> bool:
    """Tells whether a message says, in all of the memory's words, what has since been replaced or disputed."""
    until = memory.true_until or memory.ruled_at
    if not until or said.said_at >= until or len(said.quote) > _LONGEST_ECHO:
        return False
    return content_terms(memory.statement) <= content_terms(said.quote) and same_polarity(said.quote, memory.statement)


def _without_repeats(remembered: list[Result], said: list[Result]) -> list[Result]:
    """Keeps either a message or the memories drawn from it.

    The one that fits better takes the other's place in the order.
    """
    kept = []
    cited = {source.message_id for each in remembered for source in each.sources}
    for message in said:
        key = message.sources[0].message_id
        if key not in cited:
            kept.append(message)
            continue
        drawn = [
            place
            for place, each in enumerate(remembered)
            if any(
                source.message_id == key and one_line(source.quote) in one_line(message.text) for source in each.sources
            )
        ]
        best = max(drawn, key=lambda place: remembered[place].match, default=None)
        if best is not None and remembered[best].match >= _MATCH_TO_STAND_FOR * message.match:
            score = message.score if message.superseded == remembered[best].superseded else 0
            remembered[best] = replace(remembered[best], score=max(remembered[best].score, score))
        else:
            kept.append(message)
            remembered = [
                each
                for place, each in enumerate(remembered)
                if place not in drawn
                or len(each.sources) > 1
                or (each.memory and each.memory.lasting and not each.match)
            ]
    return remembered + kept
