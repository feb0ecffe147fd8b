"""Takes out what a person has put between <private> tags."""

import re
from collections.abc import Iterator

_TAG = re.compile(r"<[ \t]*(?P<closing>/[ \t]*)?private(?:\s+[\w-]+=[^<>]{0,200})?\s*>", re.I)
_SENTENCE_ENDS = ".!?。！？\n"


def has_private(text: str) -> bool:
    return any(_spans(text))


def without_private(text: str, mark: str) -> str:
    """Whole sentences go without a trace. Within a sentence, the mark shows that something is missing."""
    parts, copied = [], 0
    for start, end in _spans(text):
        before, after = text[copied:start], text[end : end + 20].lstrip(" \t")
        opens_a_sentence = before.rstrip(" \t")[-1:] in _SENTENCE_ENDS
        ends_a_sentence = not after or after[0] == "\n" or after[0].isupper()
        parts += [before, "" if opens_a_sentence and ends_a_sentence else mark]
        copied = end
    return "".join([*parts, text[copied:]]).strip() if parts else text


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """Tags nest. Where one of a pair is missing, the private part reaches to that end of the text."""
    tags = list(_TAG.finditer(text))
    if len(tags) == 1 and _is_code(tags[0]):
        return
    depth = start = 0
    for tag in tags:
        if not tag["closing"]:
            start = start if depth else tag.start()
            depth += 1
        elif not (depth := max(0, depth - 1)):
            yield start, tag.end()
            start = tag.end()
    if depth:
        yield start, len(text)


def _is_code(tag: re.Match[str]) -> bool:
    """A lone tag in backticks is talk about the tag."""
    return tag.string.endswith("`", 0, tag.start()) and tag.string.startswith("`", tag.end())
