"""The marks by which dreamd knows its own and OpenClaw's blocks in a file, and Claude Code's name for a project."""

import re

BLOCK_BEGIN, BLOCK_END = "<!-- dreamd:begin", "<!-- dreamd:end -->"
PREAMBLE = (
    'Notes that dreamd keeps from the user\'s earlier sessions ("I" is the user). What the user says now outranks them.'
)
# By its words alone, since a formatter may wrap the line or curl its quotes.
ANY_PREAMBLE = r"\W+".join(re.findall(r"\w+", PREAMBLE)) + r"\."
OPENCLAW_DREAM = re.compile(
    r"(?:^## (?:Light|REM|Deep) Sleep\s*)?<!-- openclaw:dreaming:\w+:start -->"
    r".*?(?:<!-- openclaw:dreaming:\w+:end -->|\Z)|<!-- openclaw-memory-promotion:[^\n]*\n[^\n]*",
    re.S | re.M,
)


def slug_of(directory: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]", "-", directory)
