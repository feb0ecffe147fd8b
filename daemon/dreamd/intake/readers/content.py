"""Handles what the formats have in common: lists of content blocks, trees of messages, and tags around text."""

import re
from collections.abc import Mapping
from typing import Any

from dreamd.intake.transcript import BadRecordError
from dreamd.scopes import parse_scope
from dreamd.text.clean import ANY_PREAMBLE, BLOCK_BEGIN, BLOCK_END

_TEXT_BLOCKS = ("text", "input_text", "output_text")
# Without an id, and with a sentence going on after it, the tag is only mentioned.
_PASTE = re.compile(r"<pasted_content(?P<id> [^<>]{0,200}|(?!>[ `.,?]))>")
_MOST_PASTES = 1000
# Code is matched too, so that a tag in it stays as it is.
_OPENING = re.compile(
    r"""^```(?s:.*?)(?:^```|\Z)
    |^<(?P<tag>[a-z][\w:.-]{0,60})(?:\s[^<>]{0,500})?>
    |^\[(?:(?:BEGIN|START)[ _])?(?P<title>[a-z][\w .-]{0,60})\]$
    |^(?:\#+\ |\[|\*\*)?(?P<heading>(?:relevant|recalled|retrieved)(?:\ [\w-]+)?\ memor(?:y|ies)).{0,60}\n+
        (?:.{0,200}:\n+)?(?:(?:[-*•]|\d+\.)\ .*\n?)+""",
    re.X | re.M | re.I,
)
_CLOSING = re.compile(r"(?:</(?P<tag>[\w:.-]{1,61})>|^\[(?:/|END[ _])(?P<title>[\w .-]{1,61})\])[ \t]*$", re.M | re.I)
_NAMED_BY_A_PROGRAM = re.compile(
    r"memor|memos|mem\d|\bmem\b|recall|remind|schedul|\bcron|heartbeat|automat|notification"
    r"|\w (?:context|facts|knowledge|profile)\b",
    re.I,
)
_NAMED_BY_A_PERSON = re.compile(r"\b(?:my|rule|instruction|convention|guide|requirement|task|request|query)", re.I)
_TELLS_OF_THE_PERSON = re.compile(r"\bmemories\b|\buser(?:'s)? (?:always|never|is|has|likes|prefers)\b", re.I)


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


def without_foreign_blocks(text: str) -> str:
    """Drops what a program put in. What may have been pasted becomes a quotation, which is no evidence."""
    text = _with_pastes_quoted(text)
    closings: dict[str, list[re.Match[str]]] = {}
    for closing in reversed(list(_CLOSING.finditer(text))):
        closings.setdefault(closing["tag"] or closing["title"], []).append(closing)
    parts, copied, position = [], 0, 0
    while opening := _OPENING.search(text, position):
        position = opening.end()
        later = closings.get(name := opening["tag"] or opening["title"], [])
        while later and later[-1].start() < position:
            later.pop()
        if opening["heading"] or later:
            position = later[-1].end() if later else position
            block = text[opening.start() : position]
            parts += [text[copied : opening.start()], "" if opening["heading"] else _replacement(name, block)]
            copied = position
    return "".join([*parts, text[copied:]]).strip()


def _replacement(name: str, block: str) -> str:
    """Keeps a block with a plain tag such as <example>, as people write, and drops or quotes a program's."""
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name)
    is_persons = bool(_NAMED_BY_A_PERSON.search(words))
    if _NAMED_BY_A_PROGRAM.search(words) and not words.lower().startswith("my "):
        return ""
    return _quoted(block) if not is_persons and (" " in words or _TELLS_OF_THE_PERSON.search(block)) else block


def _with_pastes_quoted(text: str) -> str:
    parts: list[str] = []
    while paste := _PASTE.search(text):
        if len(parts) > 2 * _MOST_PASTES:
            return "\n\n".join([*parts, _quoted(text)]).strip()
        # Claude Code repeats the id in the closing tag, so that the pasted text cannot close it.
        closing = f"</pasted_content{paste['id']}>"
        pasted, _, rest = text[paste.end() :].partition(closing if closing in text else "</pasted_content>")
        parts += [text[: paste.start()].strip(), _quoted(pasted)]
        text = rest
    return "\n\n".join(filter(None, [*parts, text.strip()]))


def _quoted(text: str) -> str:
    # Three backticks could pair with some outside the quotation, and undo its marks.
    return "\n".join(f"> {line}".rstrip() for line in text.strip().replace("```", "'''").split("\n"))
