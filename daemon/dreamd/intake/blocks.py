"""Finds, by their form, the blocks in a prompt that its sender did not write. This serves every format."""

import re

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
