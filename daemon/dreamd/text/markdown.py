"""Escapes text for Markdown, and holds the markers of what dreamd and OpenClaw write into a file."""

import re

from dreamd.text.clean import one_line

# "@" starts a file import in Claude Code and Gemini CLI. Inside a word, "_" and "@" mean nothing.
_MARKUP = re.compile(
    r"(?P<code>(?<!`)`[^`]+`(?!`))|[\\`*<]|\](?=[(\[:])|~(?=~)|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])"
    r"|(?<![^\s(])@|^[#>+=~\[-]"
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
BLOCK_BEGIN, BLOCK_END = "<!-- dreamd:begin", "<!-- dreamd:end -->"
PREAMBLE = (
    'Notes that dreamd keeps from the user\'s earlier sessions ("I" is the user). What the user says now outranks them.'
)
# This matches by the words alone, since a formatter may wrap the line or curl its quotes.
ANY_PREAMBLE = r"\W+".join(re.findall(r"\w+", PREAMBLE)) + r"\."
OPENCLAW_DREAM = re.compile(
    r"(?:^## (?:Light|REM|Deep) Sleep\s*)?<!-- openclaw:dreaming:\w+:start -->"
    r".*?(?:<!-- openclaw:dreaming:\w+:end -->|\Z)|<!-- openclaw-memory-promotion:[^\n]*\n[^\n]*",
    re.S | re.M,
)


def plain(text: str) -> str:
    """Returns one line of Markdown that shows the text as it is. Only inline code keeps its meaning."""
    escaped = _MARKUP.sub(lambda match: match["code"] or f"\\{match[0]}", one_line(text))
    return _LIST_NUMBER.sub(r"\1\\\2", escaped)


def unescaped(line: str) -> str:
    """Returns the text of which `plain` made this line."""
    return re.sub(r"(?<![`\\])(`[^`]+`)(?!`)|\\([!-/:-@\[-`{-~])", lambda match: match[1] or match[2], line)


def slug_of(directory: str) -> str:
    """Returns the name under which Claude Code files a project's sessions and notes."""
    return re.sub(r"[^A-Za-z0-9-]", "-", directory)
