"""What the formats have in common: lists of content blocks, and tags that programs wrap around text."""

import re
from typing import Any

from dreamd.intake.records import BadRecordError

_TEXT_BLOCKS = ("text", "input_text", "output_text")


def texts_of(content: Any) -> list[str]:
    if content is None:
        return []
    if isinstance(content, str):
        return [content]
    if not isinstance(content, list):
        raise BadRecordError("the text is neither a string nor a list of parts")
    texts = [
        block if isinstance(block, str) else block["text"]
        for block in content
        if isinstance(block, str) or block.get("type", "text").lower() in _TEXT_BLOCKS
    ]
    if not all(isinstance(text, str) for text in texts):
        raise BadRecordError("a part's text is not a string")
    return texts


def wrapped_in(*tags: str) -> re.Pattern[str]:
    """Matches a tag with all that it holds. One that is never closed holds the rest of the text."""
    return re.compile(rf"<({'|'.join(tags)})(?:\s[^<>]*)?>.*?(?:</\1>|\Z)", re.S)
