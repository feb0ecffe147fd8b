"""Whether one text says what another does, in any wording. It always asks the local model, so it works offline."""

from functools import lru_cache

from dreamd.models.embedder import Vectors, local_embedder
from dreamd.text.compare import content_terms, particulars, same_polarity

# The cosine that is needed, by the least share of the statement's words that the text has.
_NEEDED = ((1.0, 0.4), (0.6, 0.72), (0.3, 0.8))


def mentions(text: str, statement: str) -> bool:
    """The text may say more than the statement, or ask or deny it."""
    wanted, found = content_terms(statement), content_terms(text)
    if not wanted or not particulars(statement) <= found:
        return not wanted and statement.casefold() == text.casefold()
    share = len(wanted & found) / len(wanted)
    needed = next((cosine for least, cosine in _NEEDED if share >= least), None)
    return needed is not None and (
        (share == 1 and len(wanted) > 2) or float(_vector(text) @ _vector(statement)) >= needed
    )


def restates(text: str, statement: str) -> bool:
    return same_polarity(text, statement) and mentions(text, statement)


def paraphrases(first: str, second: str) -> bool:
    return restates(first, second) and restates(second, first)


@lru_cache(maxsize=4096)
def _vector(text: str) -> Vectors:
    vector: Vectors = local_embedder().embed([text])[0]
    return vector
