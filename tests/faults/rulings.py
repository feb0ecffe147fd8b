"""Keeps track of what the person has decided, and tells when a dream has harmed it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from life import Fact, Life
from state import Line, Lines


@dataclass(frozen=True)
class Removal:
    how: str
    wordings: Sequence[str]
    """These all say what was removed. The first is the text that the person saw."""
    fact: Fact | None
    memory_id: str | None = None


@dataclass
class Rulings:
    life: Life
    kept: dict[str, tuple[str, Line]] = field(default_factory=dict)
    """This has how the person set each line, and the line, by its id."""
    removals: list[Removal] = field(default_factory=list)

    def keep(self, how: str, line: Line) -> None:
        self.kept[line.id] = how, line
        self.said_anew([line.text])

    def remove(self, how: str, text: str, memory_id: str | None = None) -> None:
        fact = self.life.fact_of.get(text)
        others = [each for each in fact.lines if each != text] if fact and text in fact.lines else []
        self.removals.append(Removal(how, [text, *others], fact, memory_id))

    def said_anew(self, wordings: Sequence[str]) -> None:
        """Lifts the removal of what the person has now stated themselves."""
        self.removals = [each for each in self.removals if set(wordings).isdisjoint(each.wordings)]

    def harm(self, before: Lines, after: Lines) -> Iterator[tuple[str, str]]:
        """Yields each kind of harm that one dream did, with its particulars."""
        for key, (how, line) in self.kept.items():
            if before[key].standing != after[key].standing:
                yield f"changed a line set by {how}", f"{line.text!r} is now {after[key].standing}"
        new = {line.text: line for line in after.values() if line.is_current and not line.stood_in(before)}
        for removal in self.removals:
            if (key := removal.memory_id) and before[key].standing != after[key].standing:
                yield f"changed a line removed by {removal.how}", f"{before[key].text!r} is now {after[key].standing}"
            for text in (text for text in new if any(wording in text for wording in removal.wordings)):
                words = "the same words" if removal.wordings[0] in text else "other words"
                told = f"{removal.wordings[0]!r} as {text!r}, citing {new[text].sources!r}"
                yield f"revived in {words} a line removed by {removal.how}", told
        for how, line in self.kept.values():
            fact = self.life.fact_of.get(line.text)
            if fact and line.text in fact.lines:
                for text in (text for text in new if text not in fact.lines and self.life.fact_of.get(text) is fact):
                    yield (
                        f"contradicted a line set by {how}",
                        f"{line.text!r} by {text!r}, citing {new[text].sources!r}",
                    )
