"""Chooses the few memories that bear on one prompt. Usually there are none."""

import math
from collections.abc import Collection, Set
from datetime import tzinfo

from sqlalchemy import Connection

from dreamd.app import App
from dreamd.publish.context import Context
from dreamd.publish.prepared import tagged
from dreamd.recall.vectors import require_model
from dreamd.store.memories import memories_by_id, shadowed
from dreamd.store.records import Memory
from dreamd.store.search import nearest_memories
from dreamd.text.analysis import content_terms
from dreamd.text.clean import clean, plain
from dreamd.text.pasted import own_words
from dreamd.text.redact import redact

_MOST_LINES, _MOST_CHARACTERS = 3, 600
_OPENING = "From the user's earlier sessions. What they say now outranks it.\n"
# In characters. The start of a prompt says what it is about.
_PROMPT_READ, _PROMPT_SCANNED = 1000, 20_000
_CANDIDATES = 50
# The score adds the overlap of content words to the cosine. On real prompts either alone was mostly wrong.
_LEAST_SHARED_WORDS, _LEAST_SCORE = 2, 0.7


def additions_to(app: App, scope: str, prompt: str, shown: Collection[str]) -> Context:
    """Returns what bears on the prompt, except the texts in `shown`. It counts as no use of a memory."""
    words = redact(clean(own_words(prompt[:_PROMPT_SCANNED])))[:_PROMPT_READ]
    if len(asked := content_terms(words)) < _LEAST_SHARED_WORDS:
        return Context([], 0, "")
    vectors = app.embedder.for_queries.embed([words])
    with app.store.transaction() as connection:
        require_model(connection, app.embedder, vectors, storing=False)
        cosines = nearest_memories(connection, scope, vectors[0], _CANDIDATES)
        candidates = [each for each in _fit_to_show(connection, scope, cosines) if each.text not in shown]
    scores = {each.id: _score(asked, each, cosines[each.id]) for each in candidates}
    chosen: dict[str, Memory] = {}
    text = _OPENING
    for memory in sorted(candidates, key=lambda each: -scores[each.id]):
        line = _line(memory, app.settings.zone)
        has_room = len(chosen) < _MOST_LINES and len(tagged(text + line)) <= _MOST_CHARACTERS
        if has_room and scores[memory.id] >= _LEAST_SCORE and memory.text not in chosen:
            chosen[memory.text], text = memory, text + line
    return Context(list(chosen.values()), 0, tagged(text) if chosen else "")


def _fit_to_show(connection: Connection, scope: str, ids: Collection[str]) -> list[Memory]:
    """Returns the long-term memories among them, and the noted ones that passed a second reading."""
    found = [each for each in memories_by_id(connection, scope, ids) if each.lasting or each.by_model]
    hidden = shadowed(connection, scope, [each for each in found if each.scope != scope])
    return [each for each in found if each.id not in hidden]


def _score(asked: Set[str], memory: Memory, cosine: float) -> float:
    held = content_terms(memory.statement)
    shared = len(asked & held)
    return cosine + shared / math.sqrt(len(asked) * len(held)) if shared >= _LEAST_SHARED_WORDS else 0


def _line(memory: Memory, zone: tzinfo) -> str:
    said = "said" if memory.lasting else "may have been a one-off; said"
    return f"- {plain(memory.text)} ({said} {memory.said_at.astimezone(zone).date()})\n"
