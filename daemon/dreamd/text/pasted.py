"""Separates what a person wrote in a message from what they pasted into it."""

import re

_FENCED = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1[^\n]*|\Z)|```.*?```", re.S | re.M)
_QUOTED_LINE = re.compile(r"^[ \t]*>.*", re.M)
# Headings, bold, tables, rules, shell prompts, log stamps, indentation and places in code.
_PROGRAM_MARK = re.compile(
    r"^(?:#{1,6} |\||-{3,}|={3,}|[❯$⏺●•⎿] |\[[\w:. -]{1,40}\]|[ \t\xa0]{2,}\S)|\*\*|\w\.\w{1,4}:\d|\d\d:\d\d:\d\d|—|→",
    re.M,
)
_INTRODUCES_A_PASTE = re.compile(
    r"\b(?:said|says|wrote|writes|reads|replied|reviews?|feedback|findings?|comments?|output|errors?|logs?|e-?mail|"
    r"message|article|translate|proofread|summari[sz]e|rewrite|pretend|role-?play|novel|story|write as)\b"
    r"[^:\n.]{0,60}:(?:\s|$)",
    re.I,
)
_LONGEST_TYPED = 500
_LONGEST_ASIDE = 300


def without_quotations(text: str) -> str:
    return _QUOTED_LINE.sub("", _FENCED.sub("", text))


def own_words(text: str) -> str:
    """People type a few plain lines. Around a paste, they type at most an opening and a closing remark."""
    paragraphs = [part for part in re.split(r"\n\s*\n", without_quotations(text)) if part.strip()]
    text = "\n\n".join(paragraphs)
    if len(text) > _LONGEST_TYPED and len(_PROGRAM_MARK.findall(text)) >= 3:
        paragraphs = [part if _is_aside(part) else "" for part in (paragraphs[0], *paragraphs[1:][-1:])]
        text = "\n\n".join(paragraphs)
    if introduction := _INTRODUCES_A_PASTE.search(text):
        pasted = [part for part in text[introduction.end() :].split("\n\n") if part.strip()]
        closing = pasted[-1] if len(pasted) > 1 and _is_aside(pasted[-1]) else ""
        return f"{text[: introduction.end()]}\n\n{closing}"
    return text


def _is_aside(paragraph: str) -> bool:
    return len(paragraph) <= _LONGEST_ASIDE and not _PROGRAM_MARK.search(paragraph)
