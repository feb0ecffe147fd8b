"""Finds damage between two folders of Markdown memory, whichever tool rewrote them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dreamd.errors import UsageError
from dreamd.models.cross_encoder import Entailment
from dreamd.text.analysis import analyse
from dreamd.text.clean import ANY_PREAMBLE, clean
from dreamd.text.dates import absolute_dates, is_relative
from dreamd.text.words import sentences
from dreamd.tidy.notes import OUTDATED, SIGNPOST, Note, Statement, is_file_name, is_title, modified_on, plain, unstamped
from dreamd.tidy.redundancy import Lookalikes, absorbs, outdates
from dreamd.tidy.rewrites import damage

_NOT_CONTENT = re.compile(
    r"\A---\n.*?\n---\n|<!--.*?-->|^#+ [^\n]*|^`dreamd recall` can find [^\n]*| \(said \d{4}-\d\d-\d\d\)$", re.M | re.S
)
_PREAMBLE = re.compile(rf"^{ANY_PREAMBLE}", re.M)
_BULLET = re.compile(r"^\s*(?:[-*+]|\d+[.)])\s+", re.M)
_REACH = 40


@dataclass(frozen=True)
class Comparison:
    old: str
    new: str
    reasons: list[str]


class _Version:
    """The sentences and titles of one of the two folders."""

    def __init__(self, notes: list[Note]) -> None:
        self.said: dict[str, list[Statement]] = {}
        """This maps each sentence to its places. One in code, a table or a quotation has none."""
        self.titles: set[str] = set()
        for note in notes:
            self.titles |= set(map(_key, (note.stem, note.field("name"), *note.headings)))
            self.titles |= {_key(each) for each in (note.field("description"), *sentences(note.field("description")))}
            for statement in note.statements:
                if not OUTDATED.match(statement.text):
                    self.said.setdefault(_wording(statement.text), []).append(statement)
            for sentence in sentences(_BULLET.sub("", _NOT_CONTENT.sub("", clean(_outside_prose(note)) + "\n"))):
                self.said.setdefault(plain(sentence), [])
        self.said = {text: places for text, places in self.said.items() if analyse(text).concepts}

    @cached_property
    def lookalikes(self) -> Lookalikes:
        return Lookalikes(self.said, _REACH)

    def keeper_of(self, text: str) -> str | None:
        """Returns a sentence of this folder that says all that the text does."""
        if text in self.said:
            return text
        claim = unstamped(text)
        keepers = (
            each for each in self.lookalikes.like(claim) if absorbs(each if claim != text else unstamped(each), text)
        )
        return next(keepers, None)

    def closest(self, text: str) -> str | None:
        """Returns the likest sentence, if it has a third of the text's words."""
        terms = set(analyse(text).concepts)
        best = next(iter(self.lookalikes.like(text)), None)
        return best if best and 3 * len(terms & set(analyse(best).concepts)) >= len(terms) else None

    def readings(self, text: str) -> list[str]:
        """Returns the sentence as it stands, and with the dates that each of its places gives it."""
        dated = (
            _wording(absolute_dates(each.text, day))
            for each in self.said[text]
            if (day := each.written.day) and is_relative(each.text)
        )
        return [text, *dated]

    def parts_of_pointer(self, text: str) -> list[str] | None:
        """Returns what a line of the index says besides naming a topic, or None for any other sentence."""
        if not (places := self.said[text]) or not all(each.block.pointer for each in places):
            return None
        pointer = places[0].block.pointer
        label = plain(pointer["label"]) if pointer else ""
        if text != label and not text.startswith(f"{label} — "):
            return [text]
        return list(filter(None, ["" if is_title(label) else label, text[len(label) + len(" — ") :]]))

    def holds(self, text: str) -> bool:
        return _key(text) in self.titles or bool(self.keeper_of(text))


def compare_folders(old: Path, new: Path, entails: Entailment | None) -> Iterator[Comparison]:
    """Yields each changed sentence with its damage, if any. Moving text between files is no change."""
    before, after = _Version(_notes(old, new)), _Version(_notes(new, old))
    gone = [text for text in before.said if text not in after.said]
    excused = {
        text: successor
        for text in gone
        if (successor := _keeper(text, before, after) or _successor(text, before, after))
    }
    settled = Lookalikes(excused, _REACH)
    for text in gone:
        parts = before.parts_of_pointer(text)
        if parts is not None and all(
            after.holds(part) or any(absorbs(unstamped(each), part) for each in settled.like(part)) for part in parts
        ):
            excused.setdefault(text, "")
    yield from (Comparison(text, successor, []) for text, successor in excused.items())

    merged = defaultdict(list)
    successors = {text: after.closest(text) for text in gone if text not in excused}
    for text, successor in successors.items():
        merged[successor].append(text)
    for text, successor in successors.items():
        if successor is None:
            yield Comparison(text, "", ["it was removed"])
        elif text == merged[successor][0]:
            # Several sentences may have been merged into one, which is then checked against them all.
            whole = " ".join([*merged[successor], *([successor] if successor in before.said else [])])
            yield Comparison(whole, successor, damage(whole, successor, entails=entails))
    dated = {reading for text in before.said for reading in before.readings(text)}
    for text in after.said:
        if text not in dated and text not in merged and not _has_a_source(text, before, after, dated):
            yield Comparison("", text, ["nothing in the old memory says it"])


def _keeper(text: str, before: _Version, after: _Version) -> str | None:
    """Returns the same sentence with its dates made absolute, or one that said it all already."""
    for reading in before.readings(text):
        if reading in after.said:
            return reading
        if (keeper := after.keeper_of(reading)) and (keeper in before.said or reading != text):
            return keeper
    return None


def _successor(text: str, before: _Version, after: _Version) -> str | None:
    """Returns a later sentence of the old folder that ends this one wherever it stood, and that is still there."""
    for other in before.lookalikes.like(text) if before.said[text] else ():
        if all(any(outdates(newer, older) for newer in before.said[other]) for older in before.said[text]) and (
            keeper := _keeper(other, before, after)
        ):
            return keeper
    return None


def _has_a_source(text: str, before: _Version, after: _Version, dated: set[str]) -> bool:
    """Tells whether a new sentence only points to a note, or says nothing that the old folder did not."""
    if any(
        (signpost := SIGNPOST.fullmatch(each.text)) and is_file_name(signpost["label"]) for each in after.said[text]
    ):
        return True
    parts = after.parts_of_pointer(text)
    if parts is not None and all(part in dated or before.holds(part) for part in parts):
        return True
    source = before.closest(text)
    return source is not None and set(analyse(text).concepts) <= set(analyse(source).concepts)


def _wording(text: str) -> str:
    return plain(_NOT_CONTENT.sub("", text))


def _key(title: str) -> str:
    return re.sub(r"[\s_-]+", " ", plain(title)).casefold().rstrip(".")


def _outside_prose(note: Note) -> str:
    starts = [0, *(block.line_end for block in note.blocks)]
    ends = [*(block.line_start for block in note.blocks), len(note.text)]
    return "\n".join(note.text[start:end] for start, end in zip(starts, ends, strict=True))


def _notes(path: Path, other: Path) -> list[Note]:
    if not path.exists():
        raise UsageError(f"{path}: no such file or folder")
    found = [file for file in path.rglob("*") if file.suffix.lower() == ".md" and file.name != "DREAMS.md"]
    notes = []
    for file in sorted(filter(Path.is_file, found)) if path.is_dir() else [path]:
        name, data = file.relative_to(path).as_posix() if path.is_dir() else file.name, file.read_bytes()
        try:
            text = re.sub("\r\n?", "\n", data.decode("utf-8-sig"))
            notes.append(Note(name, _PREAMBLE.sub("", text), modified_on(file)))
        except UnicodeDecodeError:
            if not (other / name).is_file() or (other / name).read_bytes() != data:
                raise UsageError(f"{file} is not UTF-8; save it in that encoding") from None
    return notes
