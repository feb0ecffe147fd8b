"""The marks by which dreamd knows its own block in another's file, and Claude Code's name for a project."""

import re

BLOCK_BEGIN, BLOCK_END = "<!-- dreamd:begin", "<!-- dreamd:end -->"


def slug_of(directory: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]", "-", directory)
