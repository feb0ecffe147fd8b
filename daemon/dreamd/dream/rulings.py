"""Checks new wording against the lines that a person has set, corrected or removed. Likeness only ever asks them."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from dreamd.checks import about_the_same_person, is_copy
from dreamd.config.schema import Embedding
from dreamd.models.embedder import Embedder
from dreamd.models.vectors import Vectors
from dreamd.store.records import REMOVED, REVIVED_BY_REPEATING, REVIVED_BY_REQUEST, Memory, person_said_since
from dreamd.text.analysis import Wording, content_terms, mentions, particulars, particulars_of, resembles
from dreamd.text.changes import plain_change, text_key
from dreamd.text.words import sentences

# This is a rise in the cosine.
_MUCH_CLOSER = 0.15
_MOST_COMPARED = 25


class Rulings:
    """The memories on which a person has decided. One that they corrected counts as disputed."""

    def __init__(
        self,
        decided: Sequence[Memory],
        embedder: Embedder,
        vectors_of: Callable[[Sequence[Memory]], Iterable[Vectors]],
        thresholds: Embedding,
    ) -> None:
        self._decided = [each for each in decided if each.status in ("current", *REMOVED) and each.status != "purged"]
        self._current = {each.id for each in decided if each.status == "current"}
        self._embedder, self._vectors_of, self._thresholds = embedder, vectors_of, thresholds

    @cached_property
    def _vectors(self) -> dict[str, Vectors]:
        return dict(zip((each.id for each in self._decided), self._vectors_of(self._decided), strict=True))

    def against_adding(self, new: Memory) -> tuple[Memory | None, str | None]:
        """Returns the removed memory that bars the line, or else any reason to ask the person."""
        if not self._decided:
            return None, None
        hold_reason, (vector,) = None, self._vectors_of([new])
        for memory in (each for each in self._decided if about_the_same_person(new, each)):
            assert memory.ruled_at
            said_since = person_said_since(new.sources, memory.ruled_at)
            is_blocked = memory.status in REVIVED_BY_REQUEST and not (said_since and new.explicit)
            if is_blocked or (memory.status in REVIVED_BY_REPEATING and not said_since):
                repeats = is_copy(new, memory) or (new.by_model and shares_a_quote(new, memory))
                if repeats and not (said_since and memory.status == "forgotten"):
                    return memory, None
                # A model's line with a later quote is weighed against that quote below.
                is_weighed_below = new.by_model and said_since
                if repeats or (not (hold_reason or is_weighed_below) and self._is_like(new, vector, memory)):
                    hold_reason = self._reason(memory)
            elif new.by_model and memory.status == "current" and not (said_since or hold_reason):
                ended = plain_change(new.statement, memory.statement, memory.sources[0].quote)
                if ended or vector @ self._vectors[memory.id] >= self._thresholds.same_above:
                    hold_reason = f"it was said before you set memory {memory.id}, which is like it"
        if new.by_model and not hold_reason:
            hold_reason = self._against_wording(new, [source.quote for source in new.sources])
        return None, hold_reason

    def against_rewording(self, old: Memory, new: Memory, quotes: Sequence[str]) -> str | None:
        """Returns a reason to ask the person, if a model's new words bring a line close to one of their rulings."""
        for removed in (each for each in self._decided if each.status in REMOVED):
            before, after = self._embedder.embed([old.text, new.text]) @ self._vectors[removed.id]
            is_closer = after >= self._alike_from(new.text) and after - before >= _MUCH_CLOSER
            if is_closer or (mentions(new.text, removed.statement) and not mentions(old.text, removed.statement)):
                return f"its new words are like memory {removed.id}, which you took out"
        return self._against_wording(new, quotes, old.statement)

    def _against_wording(self, new: Memory, quotes: Sequence[str], old: str = "") -> str | None:
        """Returns a reason to ask the person, if one of a model's sentences is on the subject of a ruling.

        A later quote does not settle it. Only the model says that the quote bears the line out, and the person may have
        been complaining of the line, or speaking of something else.
        """
        decided = [each for each in self._decided if each.id != new.id and about_the_same_person(new, each)]
        written = [each for each in sentences(new.statement) if each not in old]
        if not (decided and written):
            return None
        if ruled := next((each for each in decided if any(_was_ruled_on(quote, each) for quote in quotes)), None):
            return self._reason(ruled)
        vectors = np.array([self._vectors[each.id] for each in decided])
        # The old line is no ground for a sentence that was only appended to it.
        grounds = quotes if old in new.statement else [*quotes, old]
        for sentence in written:
            (vector,) = self._embedder.embed([sentence])
            cosines, support = vectors @ vector, float((self._embedder.embed(grounds) @ vector).max())
            to_old = float(self._embedder.embed([old])[0] @ vector) if old else None
            for place in np.argsort(-cosines, kind="stable")[:_MOST_COMPARED]:
                ruled, cosine = decided[place], float(cosines[place])
                # New words for a line have strayed if they are nearer to a ruling than to that line and their quotes.
                has_strayed = to_old is not None and cosine > max(support, to_old)
                borne_out = 0 if has_strayed or _are_about(quotes, ruled) else support
                if self._shares_a_subject(sentence, ruled, cosine, grounds, borne_out):
                    return self._reason(ruled)
        return None

    def _shares_a_subject(
        self, sentence: str, ruled: Memory, cosine: float, grounds: Sequence[str], support: float
    ) -> bool:
        """Tells whether the sentence may repeat or contradict the ruled line.

        `grounds` are the texts that it rests on, and `support` is its cosine with the nearest of those.
        """
        added = Wording(ruled.statement).lacks(particulars_of(sentence))
        dropped = Wording(sentence).lacks(particulars_of(ruled.statement))
        if dropped and len(Wording(*grounds).lacks(added)) < len(added):
            return False  # The person has named something else.
        if cosine >= self._alike_from(sentence) or resembles(sentence, ruled.statement):
            return True
        # The lines of one project share names such as "PR", so a single one counts only against a weak quote.
        shared = 0 if dropped else len(particulars(sentence) & particulars(ruled.statement))
        if shared > 1 or (shared and cosine - support >= _MUCH_CLOSER):
            return True
        # A loose paraphrase of a removed line shows only by a faint likeness, and by hardly any word from its quotes.
        is_grounded = support > 0 and len(content_terms(sentence) & content_terms(" ".join(grounds))) > 1
        is_faintly_like = cosine * self._embedder.legibility(sentence) >= self._thresholds.relevant_above
        return ruled.status != "current" and is_faintly_like and not is_grounded

    def _is_like(self, new: Memory, vector: Vectors, removed: Memory) -> bool:
        return (
            float(vector @ self._vectors[removed.id]) >= self._alike_from(new.statement)
            or resembles(new.statement, removed.statement)
            or mentions(new.statement, removed.statement)
        )

    def _alike_from(self, text: str) -> float:
        """Returns the cosine of a paraphrase. It is higher in a script whose texts all look alike to the embedder."""
        usual, highest = self._thresholds.insight_above, self._thresholds.same_above
        return usual + (1 - self._embedder.legibility(text)) * max(0.0, highest - usual)

    def _reason(self, memory: Memory) -> str:
        act = "corrected" if memory.superseded_by in self._current else "took out"
        return f"it is like memory {memory.id}, which you {'set' if memory.status == 'current' else act}"


def _was_ruled_on(quote: str, ruled: Memory) -> bool:
    """Tells whether the ruling was on these very words, so that any line made of them needs the person too.

    A removed line rested on them, or they have all the names and numbers of a line that the person set.
    """
    terms = content_terms(quote)
    if ruled.status == "current":
        return len(marked := particulars(ruled.statement)) > 1 and marked <= terms
    # A quote such as "commit it" comes up in talk of anything.
    return len(terms) > 2 and any(text_key(quote) == text_key(source.quote) for source in ruled.sources)


def _are_about(quotes: Sequence[str], ruled: Memory) -> bool:
    """Tells whether a quote states the ruled line, or is what it rested on. It then bears out no line like that one."""
    rested_on = {text_key(source.quote) for source in ruled.sources}
    return any(text_key(quote) in rested_on or mentions(quote, ruled.statement) for quote in quotes)


def shares_a_quote(first: Memory, second: Memory) -> bool:
    return any(
        one.message_id == other.message_id and (one.quote in other.quote or other.quote in one.quote)
        for one in first.sources
        for other in second.sources
    )
