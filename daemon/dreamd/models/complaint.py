"""Picks from a program's output the line that says why it failed, fit for logs and webhooks."""

import json
import re

from dreamd.text.clean import clean, one_line
from dreamd.text.redact import redact

_LONGEST = 240
_LONGEST_SEARCHED = 2000
_LINES_SEARCHED = 200
# A stretch this long that the prompt holds too is taken to be copied from it.
_REPEAT = 24
_ASIDE = re.compile(r"warning\b|at .*(?::\d+\)?|\(<anonymous>\))(?: \{)?$", re.I)
_CAUSE = re.compile(
    r"\b(?:limit|quota|credit|log(?:ged)? ?(?:in|out)|sign in|auth|unauthori|api.?key|40[123]|429)", re.I
)
_TROUBLE = re.compile(r"error|fail|invalid|unknown|cannot|not found|no such|requires", re.I)


def complaint(printed: str, prompt: str) -> str:
    """Empty if it printed nothing of its own. The last line counts most, since banners and retries come first."""
    said = one_line(clean(prompt))
    # Redacted whole, since a key can span lines.
    lines = [one_line(line) for line in redact(clean(printed.replace(prompt.strip(), "\n"))).splitlines()]
    own = [line for line in lines[-_LINES_SEARCHED:] if re.search(r"\w", line) and line not in said]
    own = [line for line in own if not _ASIDE.match(line)] or own
    telling = [*filter(_CAUSE.search, own)] or [*filter(_TROUBLE.search, own)] or own
    if not telling:
        return ""
    line = _without_repeats(telling[-1][:_LONGEST_SEARCHED], "\n".join([said, json.dumps(prompt), ascii(prompt)]))
    return line if len(line) <= _LONGEST else f"{line[: _LONGEST - 1]}…"


def _without_repeats(line: str, prompt: str) -> str:
    characters = list(line)
    for start in range(len(line)):
        stretch = line[start : start + _REPEAT]
        # By bytes, since a few Chinese characters say as much as a longer stretch of English.
        stretch = stretch.encode()[: _REPEAT + 2].decode(errors="ignore")
        if len(stretch.encode()) >= _REPEAT and stretch in prompt:
            characters[start : start + len(stretch)] = "…" * len(stretch)
    return re.sub("…+", "…", "".join(characters))
