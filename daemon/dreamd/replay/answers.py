"""Puts cases to memory as an agent would meet it: through `context` and through `recall`."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from dreamd.config.schema import Settings
from dreamd.models.embedder import Embedder
from dreamd.publish.context import prompt_for
from dreamd.recall.search import Query, recall
from dreamd.store.cases import Case, has_phrase
from dreamd.store.database import Store
from dreamd.text.compare import content_terms

RESULTS_READ = 5


@dataclass(frozen=True)
class Answer:
    in_context: bool
    in_recall: bool
    spoilers: tuple[str, ...]
    """These current texts on the question's subject hold what the answer must not."""
    text: str
    """It is the line that answers, or else the first result."""
    bearing: tuple[str, ...]
    """These are the ids of the memories that answer."""
    found: tuple[tuple[str, str], ...]
    """It has what recall gave as current, each after its memory's id or, for a message, its place."""

    @property
    def clean(self) -> bool:
        return not self.spoilers

    @property
    def passes(self) -> bool:
        return self.clean and (self.in_context or self.in_recall)

    def is_worse_than(self, other: "Answer", case: Case) -> bool:
        """Tells whether the answer has regressed in the prompt or in recall.

        An agent that is not told a thing may never search for it. But affirmed memories compete for the prompt's slots,
        and one must not keep the next out.
        """
        if case.origin in ("affirmed", "corrected"):
            return self.passes < other.passes or bool(other.bearing and not self.bearing)
        return self.in_context < other.in_context or self.in_recall < other.in_recall or self.clean < other.clean


@dataclass(frozen=True)
class Replayer:
    connection: Connection
    embedder: Embedder
    settings: Settings
    scope: str
    now: datetime

    @property
    def store(self) -> Store:
        return Store(lambda: nullcontext(self.connection))

    def answers(self, cases: Iterable[Case], unchanged: dict[int, Answer] | None = None) -> dict[int, Answer]:
        """Returns the answers by case. Where `unchanged` has one, recall is not asked again."""
        prompt = {memory.id: memory.text for memory in prompt_for(self.connection, self.settings, self.scope).memories}
        return {case.id: self._answer(case, prompt, (unchanged or {}).get(case.id)) for case in cases}

    def _answer(self, case: Case, prompt: dict[str, str], before: Answer | None) -> Answer:
        found = before.found if before else self._recalled(case)
        texts = {**dict(found), **prompt}
        bearing = [key for key, text in texts.items() if case.must and _bears_on(case, text)]
        # A thumb judged a search, and says nothing of the prompt.
        asked = frozenset() if case.origin == "thumb" else content_terms(case.question)
        relevant = dict(found) | {key: text for key, text in prompt.items() if asked & content_terms(text)}
        return Answer(
            in_context=case.is_answered_by(list(prompt.values())),
            in_recall=case.is_answered_by([text for _, text in found]),
            spoilers=tuple(key for key, text in relevant.items() if case.is_spoilt_by([text])),
            text=next((texts[key] for key in (*bearing, *dict(found))), ""),
            bearing=tuple(key for key in bearing if not key.startswith("#")),
            found=found,
        )

    def _recalled(self, case: Case) -> tuple[tuple[str, str], ...]:
        query = Query(case.question, self.scope, RESULTS_READ)
        results = recall(self.store, self.embedder, self.settings, query, self.now)
        return tuple(
            (each.memory.id if each.memory else f"#{place}", each.text)
            for place, each in enumerate(results)
            if not each.superseded
        )


def _bears_on(case: Case, text: str) -> bool:
    return (any if case.origin == "user" else all)(has_phrase(text, phrase) for phrase in case.must)
