"""A forgotten memory must not show through the messages that state, ask about or echo it."""

from collections.abc import Sequence

from dreamd.models.meaning import mentions
from dreamd.store.records import Memory
from dreamd.text.clean import one_line
from dreamd.text.sentences import sentences
from dreamd.text.words import words


def without_mentions(text: str, forgotten: Sequence[Memory]) -> str:
    """Empty if nothing else is left."""
    quotes = [one_line(source.quote) for memory in forgotten if memory.kind != "insight" for source in memory.sources]
    for sentence in sentences(text):
        said = one_line(sentence)
        quoted = any(quote in said or (len(words(said)) > 2 and said in quote) for quote in quotes)
        if quoted or any(mentions(said, memory.statement) for memory in forgotten):
            text = text.replace(sentence, "…")
    return text if words(text) else ""
