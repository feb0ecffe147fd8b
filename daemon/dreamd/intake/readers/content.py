"""Handles what the formats have in common: lists of content blocks, trees of messages, and tags around text."""

import re
from collections.abc import Mapping
from typing import Any

from dreamd.intake.transcript import BadRecordError
from dreamd.scopes import parse_scope
from dreamd.text.markdown import ANY_PREAMBLE, BLOCK_BEGIN, BLOCK_END

_TEXT_BLOCKS = ("text", "input_text", "output_text")


def texts_of(content: Any) -> list[str]:
    """Returns the texts in a message's content, which is a string or a list of blocks."""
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


def named_scope(name: str) -> str:
    try:
        return parse_scope(name)
    except ValueError as error:
        raise BadRecordError(str(error)) from None


def branch_to(leaf: str | None, parents: Mapping[str, str | None]) -> list[str]:
    """Returns the ids from the root down to the leaf. An unknown parent or a cycle counts as the root."""
    branch: dict[str, None] = {}
    while leaf is not None and leaf in parents and leaf not in branch:
        branch[leaf] = None
        leaf = parents[leaf]
    return list(reversed(branch))


def wrapped_in(*tags: str) -> re.Pattern[str]:
    """Matches a tag with all that it holds. One that is never closed holds the rest, unless a sentence mentions it."""
    names = "|".join(tags)
    # A block that opens with a line of its own closes with one, whatever tags its lines hold.
    own_lines = rf"\n(?:(?!<(?:{names})(?:\s[^<>]*)?>\n).)*?(?<=\n)</\1>"
    unmentioned = r"(?=[^ `'\".,;:?!)]).*?(?:</\1>|\Z)"
    closed = rf"(?:(?!<(?:{names})[\s>]).)*?</\1>"
    return re.compile(rf"<({names})(?:\s[^<>]*)?>(?:{own_lines}|{unmentioned}|{closed})", re.S)


# This matches a target's block, that of `dreamd context`, the end of either as `tail` shows it, and the preamble.
OWN_MEMORY = re.compile(
    rf"{BLOCK_BEGIN}[^\n]{{0,2000}}?-->(?![ `][^\s<]).*?(?:{BLOCK_END}|\Z)|{wrapped_in('dreamd-memory').pattern}"
    r"|^- [^\n]*\n(?:(?:- |## )[^\n]*\n|\n){0,200}+`dreamd recall` can find [^\n]*\n</dreamd-memory>"
    rf"(?:\n{BLOCK_END})?|^{ANY_PREAMBLE}",
    re.S | re.M,
)


def without_own_memory(text: str) -> str:
    """Removes what dreamd itself has put into a text, which must never come back as evidence."""
    return OWN_MEMORY.sub("", text) if "dreamd" in text else text
