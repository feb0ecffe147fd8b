import re

from dreamd.text.clean import one_line

# "@" starts a file import in Claude Code and Gemini CLI. Inside a word, "_" and "@" mean nothing.
_MARKUP = re.compile(
    r"(?P<code>(?<!`)`[^`]+`(?!`))|[\\`*<]|\](?=[(\[:])|~(?=~)|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])"
    r"|(?<![^\s(])@|^[#>+=~\[-]"
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def plain(text: str) -> str:
    """One line of Markdown that shows the text as it is. Only inline code keeps its meaning."""
    escaped = _MARKUP.sub(lambda match: match["code"] or f"\\{match[0]}", one_line(text))
    return _LIST_NUMBER.sub(r"\1\\\2", escaped)


def unescaped(line: str) -> str:
    """The text of which `plain` made this line."""
    return re.sub(r"(?<![`\\])(`[^`]+`)(?!`)|\\([!-/:-@\[-`{-~])", lambda match: match[1] or match[2], line)
