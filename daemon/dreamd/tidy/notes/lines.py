"""The forms that a line of an agent's Markdown memory takes."""

import re

from dreamd.text.clean import clean, one_line

CODE = re.compile(r"(?<!`)(`{1,3})(?!`).+?(?<!`)\1(?!`)", re.S)
_LINK = r"""\[(?P<label>[^\[\]]*)\]\((?P<target><[^<>\n]*>|[^()\n"]*?)(?: +"[^"\n]*")?\)"""
LINK = re.compile(rf"(?<![!\\]){_LINK}")
POINTER = re.compile(rf"(?P<link>(?:\*\*)?{_LINK}(?:\*\*)?)(?:(?:\s+(?:[–—]|--?)|:)\s+(?P<hint>.*))?", re.S)
ATTACHED = re.compile(r"[*_]*(?:Why|How to apply|Reason|Example|Exception|Context)s?[*_]*:", re.I)
LEANS = re.compile(
    r"(?:this|that|these|those|it|its|they|their|he|his|she|her|so|but|and|or|then|otherwise|instead|because|except|"
    r"unless|only|however|there(?:fore)?|both|neither|same|not|e\.g|for example)\b|\(",
    re.I,
)
RULE = re.compile(r"\b(?:always|never|must|do not|don['’]t|important)\b", re.I)
SIGNPOST = re.compile(rf"See {_LINK}\.")
OUTDATED = re.compile(r"Outdated since \d{4}-\d\d-\d\d\b")
_FILE_NAME = re.compile(r"`?(?:[\w./-]+\.md|[a-z0-9]+(?:_[a-z0-9]+)+)`?", re.I)
_DECORATION = re.compile(r"\*\*|[\[\]]| \(`[^`]+\.md`\)")


def is_file_name(label: str) -> bool:
    return bool(_FILE_NAME.fullmatch(label))


def is_title(label: str) -> bool:
    """It names a topic. A longer label, or one with a figure or an order, may be a fact."""
    return is_file_name(label) or (
        len(label.split()) <= 3 and not re.search(r"\d|\b(?:no|not|never|always|use|is|are)\b|n't", label, re.I)
    )


def plain(text: str) -> str:
    """What it says, without links and emphasis. The name of the file that a pointer leads to says nothing."""
    if (pointer := POINTER.fullmatch(text)) and is_file_name(pointer["label"]):
        text = pointer["hint"] or ""
    elif pointer and pointer["hint"]:
        text = f"{pointer['label']} — {pointer['hint']}"
    return one_line(clean(_DECORATION.sub("", LINK.sub(r"\g<label>", text))))
