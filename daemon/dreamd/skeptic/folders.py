"""Finds damage between two folders of Markdown memory, whichever tool rewrote them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dreamd.errors import UsageError
from dreamd.models.entailment import Entailment
from dreamd.skeptic.features import features
from dreamd.skeptic.rewrites import damage
from dreamd.text.clean import clean, one_line
from dreamd.text.sentences import sentences

_NOT_CONTENT = re.compile(
    r"\A---\n.*?\n---\n|<!--.*?-->|^#+ [^\n]*|^`dreamd recall` can find [^\n]*| \(said \d{4}-\d\d-\d\d\)$", re.M | re.S
)
_DECORATION = re.compile(r"^\s*(?:[-*+]|\d+[.)])\s+|\*\*|\]\([^()\s]*\)|\[", re.M)


@dataclass(frozen=True)
class Comparison:
    old: str
    new: str
    reasons: list[str]


def compare_folders(old: Path, new: Path, entails: Entailment | None) -> Iterator[Comparison]:
    """Sentence by sentence, so moving text between files is no damage. Unchanged sentences are left out."""
    before, after = _statements(old), _statements(new)
    heirs = {statement: _closest(statement, after) for statement in before if statement not in after}
    for statement, heir in heirs.items():
        if heir is None:
            yield Comparison(statement, "", ["it was removed"])
            continue
        # Several sentences may have been merged into one, which is then checked against them all.
        merged = [other for other in heirs if heirs[other] == heir]
        if statement == merged[0]:
            whole = " ".join([*merged, *([heir] if heir in before else [])])
            yield Comparison(whole, heir, damage(whole, heir, entails=entails))
    for statement in after:
        if statement not in before and statement not in heirs.values():
            source = _closest(statement, before)
            if source is None or not set(features(statement).terms) <= set(features(source).terms):
                yield Comparison("", statement, ["nothing in the old memory says it"])


def _statements(path: Path) -> dict[str, None]:
    found: dict[str, None] = {}
    files = [path] if path.is_file() else sorted(file for file in path.rglob("*") if file.suffix.lower() == ".md")
    if not files and not path.is_dir():
        raise UsageError(f"{path}: no such file or folder")
    for file in files:
        if file.name != "DREAMS.md" or file == path:
            try:
                text = clean(file.read_text(encoding="utf-8-sig")) + "\n"
            except UnicodeDecodeError:
                raise UsageError(f"{file} is not UTF-8; save it in that encoding") from None
            text = _DECORATION.sub("", _NOT_CONTENT.sub("", text))
            found |= dict.fromkeys(one_line(each) for each in sentences(text) if features(each).terms)
    return found


def _closest(statement: str, candidates: dict[str, None]) -> str | None:
    terms = set(features(statement).terms)

    def overlap(candidate: str) -> tuple[int, int]:
        others = set(features(candidate).terms)
        return len(terms & others), -len(others - terms)

    best = max(candidates, key=overlap, default=None)
    return best if best and 3 * overlap(best)[0] >= len(terms) else None
