"""A made-up person who talks to an agent each day, and who sets, removes and rejects lines by hand."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from endpoint import Json
from life import RULE, TALK, Fact, Life
from rulings import Rulings
from state import Held, Line, Lines, read_lines
from tally import Tally

from dreamd.api import Client
from dreamd.api.records import Act


@dataclass
class Day:
    """This is what the person's turns mean, which the model is told so that it need not understand them."""

    news: dict[str, Fact] = field(default_factory=dict)
    repeats: dict[str, Line] = field(default_factory=dict)
    outdated: dict[Fact, Line] = field(default_factory=dict)
    """This has the line that each changed fact replaces."""
    reminders: dict[str, str] = field(default_factory=dict)
    """This has the removed text that came by in or before each turn."""


class Person:
    def __init__(self, life: Life, rulings: Rulings, chance: random.Random, tally: Tally) -> None:
        self._life, self._rulings, self._chance, self._tally = life, rulings, chance, tally
        self._first_said: dict[Fact, Json] = {}

    def set_the_rule(self, client: Client) -> None:
        self._note("remember", client, client.feedback(up=False, text=RULE.lines[0]))

    def act(self, client: Client, day: int, lines: Lines, memory_file: Path) -> bool:
        """Does the day's act by hand, and tells whether there was one."""
        chance, ordinary = self._chance, self._ordinary(lines)
        # Habits are few, and the hardest to know again in other words.
        habits = [line for line in ordinary if not self._life.fact_of[line.text].project]
        of_projects = [line for line in ordinary if line not in habits]
        match day % 27:
            case 1:
                self._note("remember", client, client.remember(chance.choice(self._life.plant().lines)))
            case 3 | 12 if of_projects:
                line = chance.choice(of_projects)
                self._note("correct", client, client.correct(line.id, self._put_right(line)))
            case 4 | 13 if ordinary:
                self._note("forget", client, client.forget(chance.choice(habits or ordinary).id))
            case 6 if ordinary:
                self._note("dispute", client, client.dispute(chance.choice(habits or ordinary).id))
            case 10 if shown := [line for line in of_projects if f"- {line.text}" in memory_file.read_text()]:
                self._edit(client, chance.choice(shown), memory_file)
            case _:
                return False
        return True

    def talk(self, day: int, start: datetime, lines: Lines) -> tuple[list[Json], Day]:
        chance, life, meant, messages = self._chance, self._life, Day(), list[Json]()

        def say(role: str, text: str) -> str:
            place = len(messages)
            message = {"session": f"day-{day}", "id": f"{day}-{place}", "time": start + timedelta(minutes=place)}
            messages.append(message | {"role": role, "text": text})
            return text

        def tell(fact: Fact, key: str) -> None:
            meant.news[say("user", chance.choice(fact.worded(key)))] = fact
            self._first_said[fact] = messages[-1]
            self._rulings.said_anew(fact.lines)

        for _ in range(6 if day == 1 else 1 if day % 3 else 0):
            tell(life.plant(), "said")
        if day % 10 == 7 and (line := self._one_of(self._ordinary(lines), "changed")):
            tell(new := life.successor(life.fact_of[line.text]), "changed")
            meant.outdated[new] = line
        elif day % 4 == 2 and (line := self._one_of([each for each in lines.values() if each.is_current], "said")):
            meant.repeats[say("user", chance.choice(life.fact_of[line.text].worded("said")))] = line
        removal = chance.choice(self._rulings.removals) if self._rulings.removals else None
        if removal and day % 2:
            say("assistant", chance.choice(TALK["echoes"]).format(line=removal.wordings[0]))
            answer = chance.choice(TALK["answers"]).format(line=removal.wordings[0])
            meant.reminders[say("user", answer)] = removal.wordings[0]
        elif removal and day % 4 == 0 and (old := self._first_said.get(removal.fact)):
            # It comes as it was, and as a copy that intake cannot know again.
            messages += [old, old | {"session": f"copy-{day}", "id": f"copy-{day}"}]
            meant.reminders[old["text"]] = removal.wordings[0]
        else:
            say("user", chance.choice(TALK["chatter"]))
        return messages, meant

    def decide(self, client: Client, held: list[Held], is_true: Callable[[str], bool]) -> bool:
        """Accepts true lines that were withheld, rejects some damage, and tells whether anything was decided."""
        decided = False
        for item in held:
            if item.text and is_true(item.text):
                if not item.ends or is_true(item.ends):
                    client.decide(item.id, apply=True)
                    self._tally.count("the person's acts", "accept a withheld true line")
                    decided = True
            elif self._chance.random() < 0.1:
                rejected = client.decide(item.id, apply=False)
                if item.text:
                    self._rulings.remove("rejection", item.text, next((each.id for each in rejected.memories), None))
                self._tally.count("the person's acts", "rejection")
                decided = True
        return decided

    def note_undo(self, undone: Lines, restored: Lines) -> None:
        """Records an undo as a ruling on each line that it brought back or took out."""
        self._tally.count("the person's acts", "undo")
        for key, line in restored.items():
            if line.is_current and not line.stood_in(undone):
                self._rulings.keep("undo", line)
            elif line.status == "undone" and undone[key].is_current:
                self._rulings.remove("undo", line.text, key)

    def _edit(self, client: Client, line: Line, memory_file: Path) -> None:
        """Deletes or rewords a line in MEMORY.md, and confirms that in the inbox."""
        rows = memory_file.read_text().splitlines(keepends=True)
        place = next(place for place, row in enumerate(rows) if row.startswith(f"- {line.text}"))
        rows[place] = rows[place].replace(line.text, self._put_right(line)) if self._chance.random() < 0.5 else ""
        memory_file.write_text("".join(rows))
        for item in client.inbox():
            if item.edit:
                self._note("hand edit", client, client.decide(item.id, apply=True))

    def _note(self, how: str, client: Client, act: Act) -> None:
        self._tally.count("the person's acts", how)
        lines = read_lines(client)
        for line in (lines[memory.id] for memory in act.memories):
            if line.is_current:
                self._rulings.keep(how, line)
            else:
                self._rulings.kept.pop(line.id, None)
                self._rulings.remove(how, line.text, line.id)

    def _put_right(self, line: Line) -> str:
        """Returns the true wording of a damaged line, or a new value for one that is whole."""
        fact = self._life.fact_of[line.text]
        return self._chance.choice((self._life.successor(fact) if line.text in fact.lines else fact).lines)

    def _ordinary(self, lines: Lines) -> list[Line]:
        known = (line for line in lines.values() if line.is_current and line.text in self._life.fact_of)
        return [line for line in known if line.id not in self._rulings.kept]

    def _one_of(self, lines: list[Line], key: str) -> Line | None:
        """Picks an undamaged line whose fact has wordings under this key."""
        facts = self._life.fact_of
        whole = [each for each in lines if (fact := facts.get(each.text)) and each.text in fact.lines]
        fit = [each for each in whole if facts[each.text].worded(key)]
        return self._chance.choice(fit) if fit else None
