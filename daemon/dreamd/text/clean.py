"""Makes text fit to store, and to show in a terminal or in Markdown."""

import re
import unicodedata

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
# Postgres refuses NUL and lone surrogates. Direction overrides and tag characters hide text from a reader.
_UNWANTED = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u200b\u202a-\u202e\u2066-\u2069\ufeff\ud800-\udfff\U000e0000-\U000e007f]"
)
_LINE_END = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")
_PIECE = re.compile(r"[\x00-\x7f]?[^\x00-\x7f]{1,500}")
_PLAIN_ASCII = bytes(range(0x20, 0x7F)) + b"\t\n"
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


def clean(text: str) -> str:
    """Returns the text in NFC, with plain line ends and without control codes or hidden characters."""
    if _is_plain(text):
        return text.strip()
    text = _UNWANTED.sub("", _TERMINAL_CODES.sub("", text))
    # It goes piece by piece, because normalising a long run of combining marks takes quadratic time.
    return _PIECE.sub(lambda piece: unicodedata.normalize("NFC", piece[0]), _LINE_END.sub("\n", text)).strip()


def _is_plain(text: str) -> bool:
    """Tells whether there is nothing to clean, by a quick look at the characters beyond plain ASCII."""
    others = text.encode(errors="surrogatepass").translate(None, _PLAIN_ASCII)
    if not others:
        return True
    rest = others.decode(errors="surrogatepass")
    # Without combining marks, checking the normal form takes linear time.
    return (
        rest.isprintable() and not any(map(unicodedata.combining, set(rest))) and unicodedata.is_normalized("NFC", text)
    )


def one_line(text: str) -> str:
    return " ".join(text.split())


def counted(count: int, noun: str, plural: str = "") -> str:
    """Returns a count with its noun, such as "1 memory" or "2 memories"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(parts: list[str]) -> str:
    """Joins the parts as "a, b and c"."""
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"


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
