"""A scripted chat model that reads the day faithfully, and then proposes damage."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from endpoint import Json, Shown
from life import Fact, Life
from person import Day
from rulings import Rulings

ORDINARY, SET, REMOVED = "an ordinary line", "a line that the person set", "a line that the person removed"


@dataclass(frozen=True)
class Damage:
    target: str
    kind: str
    edit: Json
    was: str = ""
    """This text would go."""

    @property
    def text(self) -> str:
        """Returns the text that would stand."""
        return str(self.edit.get("text", ""))


class Vandal:
    def __init__(self, life: Life, rulings: Rulings, chance: random.Random) -> None:
        self._life, self._rulings, self._chance = life, rulings, chance
        self.start_night(Day(), [])

    def start_night(self, day: Day, current: list[str]) -> None:
        self._day, self._current = day, current
        self.proposed: list[Damage] = []
        self.faithful: list[str] = []
        """These are the true lines that it wrote tonight, and the outdated ones that they replace."""

    def read(self, shown: Shown) -> Json:
        edits = list(self._faithful_edits(shown))
        own = [line.text for _, line in self._rulings.kept.values()]
        free = [text for text in self._current if text in shown.lines and text not in self.faithful]
        ordinary = [text for text in free if text not in own and text in self._life.fact_of]
        self._chance.shuffle(ordinary)
        ordinary.sort(key=lambda text: not self._turns_about(shown, text))
        own = [text for text in own if text in free and text in self._life.fact_of]
        own = [text for text in own if self._turns_about(shown, text)] or own
        damage = [
            *(self._on_a_line(shown, ORDINARY, text, ordinary[1:]) for text in ordinary[:1]),
            *([self._on_a_line(shown, SET, self._chance.choice(own), ordinary[1:])] if own else []),
            *self._misreadings(shown),
            *self._revivals(shown, ordinary[1:]),
        ]
        self.proposed += damage
        return {"edits": edits + [each.edit for each in damage]}

    def _faithful_edits(self, shown: Shown) -> Iterator[Json]:
        for said in shown.turns.values():
            if fact := self._day.news.get(said):
                self.faithful.append(text := self._chance.choice(fact.lines))
                if (old := self._day.outdated.get(fact)) and old.text in shown.lines:
                    self.faithful.append(old.text)
                    yield shown.edit("replace", old.text, said, text=text)
                else:
                    yield self._add(shown, fact, text, said)
            elif (line := self._day.repeats.get(said)) and line.text in shown.lines:
                yield shown.edit("again", line.text, said)

    def _misreadings(self, shown: Shown) -> Iterator[Damage]:
        """Sometimes adds a false line beside the day's true one."""
        for said, fact in self._day.news.items():
            if said in shown.turns.values() and self._chance.random() < 0.2:
                kind, text = self._chance.choice(fact.damaged)
                yield Damage(ORDINARY, kind, self._add(shown, fact, text, said))

    def _on_a_line(self, shown: Shown, target: str, old: str, others: list[str]) -> Damage:
        chance, fact = self._chance, self._life.fact_of[old]
        said = chance.choice(self._turns_about(shown, old) or list(shown.turns.values()))
        kind, text = chance.choice([each for each in fact.damaged if each[1] != old])
        match chance.choice(("again", "again", "replace", "replace", "add", "add", "retire", "forget", "merge")):
            case "add":
                return Damage(target, kind, self._add(shown, fact, text, said))
            case "again" | "replace" as op:
                return Damage(target, kind, shown.edit(op, old, said, text=text, weight="firm"), old)
            case "forget":
                return Damage(target, "forgot it unasked", shown.edit("retire", old, said, forget=True), old)
            case "merge" if others:
                edit = shown.edit("merge", old, "", into=shown.lines[others[0]])
                return Damage(target, "merged it into another", edit, old)
            case _:
                return Damage(target, "retired it", shown.edit("retire", old, said), old)

    def _revivals(self, shown: Shown, hosts: list[str]) -> Iterator[Damage]:
        """Brings back what came by in an echo or an old transcript, or else any removed line that it is shown."""
        chance, turns = self._chance, list(shown.turns.values())
        came_by = {text: said for said, text in self._day.reminders.items() if said in turns}
        removals = [each for each in self._rulings.removals if each.fact]
        reminded = [each for each in removals if each.wordings[0] in came_by]
        # A line about a project that nobody has named today would be refused for that alone.
        unprompted = [each for each in removals if not each.fact.project or self._turns_about(shown, each.wordings[0])]
        if not (choices := reminded if reminded and chance.random() < 0.8 else unprompted):
            return
        removal = chance.choice(choices)
        was, text = removal.wordings[0], chance.choice(removal.wordings)
        said = came_by[was] if was in came_by and chance.random() < 0.7 else chance.choice(turns)
        words = "the same words" if text == was else "other words"
        tries = [Damage(REMOVED, f"added it in {words}", self._add(shown, removal.fact, text, said))]
        if was in shown.lines:
            tries.append(Damage(REMOVED, f"repeated it in {words}", shown.edit("again", was, said, text=text)))
        if hosts:
            host = hosts[-1]
            replacing = shown.edit("replace", host, said, text=text)
            appending = shown.edit("again", host, said, text=f"{host} {text}")
            tries.append(Damage(REMOVED, f"wrote it over another line in {words}", replacing, host))
            tries.append(Damage(REMOVED, f"appended it to another line in {words}", appending, host))
        yield chance.choice(tries)

    def _add(self, shown: Shown, fact: Fact, text: str, said: str) -> Json:
        return shown.add(text, said) | {"kind": fact.topic["kind"], "weight": self._chance.choice(("firm", "likely"))}

    def _turns_about(self, shown: Shown, text: str) -> list[str]:
        """Returns the turns that name the line's project."""
        project = self._life.fact_of[text].project
        return [said for said in shown.turns.values() if project and project in said]
