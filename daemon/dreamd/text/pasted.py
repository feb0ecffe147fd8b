"""Separates what a person wrote in a message from what they pasted into it."""

import re

_FENCED = re.compile(r"^[ \t]*```[^`\n]+```|^[ \t]*(```|~~~).*?(?:^[ \t]*\1[^\n]*|\Z)|```.*?```", re.S | re.M)
_QUOTED_LINE = re.compile(r"^[ \t]*>.*", re.M)
# Programs write headings, bold, tables, rules, shell prompts, log stamps, indentation and places in code.
_PROGRAM_MARK = re.compile(
    r"^(?:#{1,6} |\||-{3,}|={3,}|[❯$⏺●•⎿] |\[[\w:. -]{1,40}\]|[ \t\xa0]{2,}\S)|\*\*|\w\.\w{1,4}:\d|\d\d:\d\d:\d\d|—|→",
    re.M,
)
_INTRODUCES_A_PASTE = re.compile(
    r"\b(?:said|says|wrote|writes|reads|replied|reviews?|feedback|findings?|output|errors?|logs?|e-?mail|"
    r"message|article|translate|proofread|summari[sz]e|rewrite|pretend|role-?play)\b"
    r"[^:\n.]{0,60}:(?:\s|$)"
    r"|\b(?:this|these|(?:can|could) you)\b[^:\n.]{0,120}:[ \t]*\n",
    re.I,
)
# An opening such as "my tenant sent this, how do I reply?" hands over all that follows it.
_HANDS_OVER = re.compile(
    r"(?=.*\b(?:this|these|following|below)\b).*\b(?:sent|forwarded|wrote|written|received|posted|reply|respond|"
    r"answer|translate|proofread|summari[sz]e|rewrite|reword|polish|thoughts on|(?:think|make) of)\b",
    re.I,
)
_INTRODUCES_OWN_LIST = re.compile(r"\b(?:remember|mind|rules?|conventions?|preferences?|always|never|now on)\b", re.I)
_MARKS_OF_A_PASTE = 3
_LONGEST_ASIDE = 300
_LONGEST_OPENING = 120


def without_quotations(text: str) -> str:
    """Returns the text without code fences and block quotations."""
    return _QUOTED_LINE.sub("", _FENCED.sub("", text))


def own_words(text: str) -> str:
    """Returns what the person typed. Around a paste, that is at most an opening and a closing remark."""
    text = without_quotations(text).strip()
    first_line = text.partition("\n")[0].rstrip()
    if first_line.endswith(":") and _INTRODUCES_OWN_LIST.search(first_line):
        return text
    for introduction in _INTRODUCES_A_PASTE.finditer(text):
        sentence = re.split(r"[.\n]", text[max(0, introduction.start() - 200) : introduction.end()].rstrip())[-1]
        if not _INTRODUCES_OWN_LIST.search(sentence):
            opening, pasted = text[: introduction.end()], _paragraphs(text[introduction.end() :])
            return "\n\n".join([_unless_pasted(opening), *filter(_is_aside, pasted[1:][-1:])])
    if len(first_line) <= _LONGEST_ASIDE and _HANDS_OVER.match(first_line):
        return "\n\n".join([first_line, *filter(_is_aside, _paragraphs(text[len(first_line) :])[1:][-1:])])
    return _unless_pasted(text)


def _unless_pasted(text: str) -> str:
    if len(text) <= _LONGEST_ASIDE or len(_PROGRAM_MARK.findall(text)) < _MARKS_OF_A_PASTE:
        return text
    first, *rest = _paragraphs(text)
    # A paste often opens with plain prose of its own, but not with one short line.
    opening = [first] if len(first) <= _LONGEST_OPENING else []
    return "\n\n".join(filter(_is_aside, [*opening, *rest[-1:]]))


def _paragraphs(text: str) -> list[str]:
    return [part for part in re.split(r"\n[ \t\xa0]*\n", text) if part.strip()]


def _is_aside(paragraph: str) -> bool:
    """Tells whether the paragraph is one or two plain lines."""
    return (
        len(paragraph) <= _LONGEST_ASIDE and paragraph.strip().count("\n") < 2 and not _PROGRAM_MARK.search(paragraph)
    )
