"""Renders the templates, and offers them the few functions that they need for text."""

import re
import secrets
from difflib import SequenceMatcher
from typing import Any, Literal

from fastapi import Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from dreamd.checks import LONGEST_REQUESTED
from dreamd.text.clean import counted

_TOKEN = re.compile(r"(?:[^\W\u3040-\u9fff]+(?:[-.:'’][^\W\u3040-\u9fff]+)*|\S)\s*")
# Below this, the words that two texts share are chance, and marking them would only hinder reading.
_ALIKE = 0.4
Piece = tuple[Literal["same", "gone", "new"], str]


def word_diff(old: str, new: str) -> list[Piece]:
    """Marks the words that went and those that came. The spaces after a marked run stay unmarked."""
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    matcher = SequenceMatcher(None, [each.strip() for each in before], [each.strip() for each in after], autojunk=False)
    if matcher.ratio() < _ALIKE:
        return [("gone", old), ("same", " "), ("new", new)]
    pieces: list[Piece] = []
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        was, now = "".join(before[old_start:old_end]), "".join(after[new_start:new_end])
        if operation == "equal":
            pieces.append(("same", max(was, now, key=len)))
        else:
            gap = " " if (now or was).endswith(" ") else ""
            pieces += [("gone", was.rstrip()), ("new", now.rstrip()), ("same", gap)]
    return [piece for piece in pieces if piece[1]]


def sentence(text: str) -> str:
    """Adds a full stop, and a capital unless the text opens with a scope or a path."""
    opening = text if re.match(r"\S*[/:]", text) else text[:1].upper() + text[1:]
    return opening + ("" if text.endswith((".", "?", "!")) or not text else ".")


def split_at_backticks(text: str) -> list[str]:
    """Returns the parts, of which every second stood between backticks."""
    return re.split(r"`([^`]+)`", text)


_TEMPLATES = Environment(
    loader=PackageLoader("dreamd.web.site"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    extensions=["jinja2.ext.do"],
)
_TEMPLATES.filters |= {
    "counted": counted,
    "sentence": sentence,
    "split_at_backticks": split_at_backticks,
}
_TEMPLATES.globals |= {"word_diff": word_diff, "nonce": secrets.token_hex, "longest": LONGEST_REQUESTED}


def bare_page(name: str, http_status: int, /, **values: Any) -> Response:
    return HTMLResponse(_TEMPLATES.get_template(f"{name}.html").render(values), http_status)
