"""Any amount of made-up talk, from the model-written sentences in sentences.tsv."""

import itertools
import json
import random
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

A_SESSION = 20
START = datetime(2025, 1, 1, tzinfo=UTC)
# A coding session has about the proportions of real ones: 8 kB a message, and a person's turn to four replies.
_TURNS, _REPLIES, _TOOL_OUTPUT_LINES = 12, 4, 85
_APART = timedelta(minutes=5)
_LASTING = ("rule", "preference", "decision", "fact", "event")
_WORD = re.compile(r"\b[a-z]{5,}\b")

_ROWS = [line.split("\t") for line in (Path(__file__).parents[1] / "sentences.tsv").read_text("utf-8").splitlines()]
LASTING = [text for label, text in _ROWS if label in _LASTING]
PASSING = [text for label, text in _ROWS if label not in (*_LASTING, "pasted")]
# With its repeats, so that common words stay common.
_WORDS = [word for _, text in _ROWS for word in _WORD.findall(text)]
_CODE = [f"    {word} = self.load_{word}(request, limit=100)  # The caller checks the result here." for word in _WORDS]


def time_of(number: int) -> datetime:
    return START + number * _APART


def sentence(chance: random.Random, pool: list[str]) -> str:
    """Two words are swapped for others, so that hardly any text comes twice and memory keeps growing."""
    text = chance.choice(pool)
    for word in chance.sample(found := _WORD.findall(text), min(2, len(found))):
        text = text.replace(word, chance.choice(_WORDS), 1)
    return text[0].upper() + text[1:] + ("" if text[-1] in ".?!" else ".")


def message(number: int, shape: str = "agent") -> dict[str, object]:
    """`agent`: a person's one or two sentences, then a reply of two to six. `people`: both sides are people.

    One in ten of a person's sentences lasts. With `requests`, each message asks to remember one that does.
    """
    chance = random.Random(number)
    fields = {"session": number // A_SESSION, "id": number, "time": time_of(number).isoformat(), "role": "user"}
    if shape == "requests":
        return fields | {"text": f"Remember this: {sentence(chance, LASTING)}"}
    if number % 2 and shape == "agent":
        said = [sentence(chance, PASSING) for _ in range(chance.randint(2, 6))]
        return fields | {"role": "assistant", "text": " ".join(said)}
    said = [sentence(chance, LASTING if chance.random() < 0.1 else PASSING) for _ in range(chance.randint(1, 2))]
    return fields | {"text": " ".join(said)}


def write(path: Path, numbers: range, shape: str = "agent") -> Path:
    path.write_text("".join(json.dumps(message(number, shape)) + "\n" for number in numbers), encoding="utf-8")
    return path


def write_coding_sessions(folder: Path, megabytes: int) -> Path:
    """Writes Claude Code's transcripts of one project, a file for each session, until they have that size."""
    folder.mkdir(parents=True)
    size = 0
    for number in itertools.count():
        if size >= megabytes * 10**6:
            break
        lines = "".join(json.dumps(record) + "\n" for record in _coding_session(number))
        size += (folder / f"session-{number:05}.jsonl").write_text(lines, encoding="utf-8")
    return folder


def _coding_session(number: int) -> Iterator[dict[str, object]]:
    parent = None
    for place, (role, content) in enumerate(_coding_turns(random.Random(number))):
        key, time = f"{number}-{place}", START + timedelta(hours=3 * number, seconds=20 * place)
        fields = {"type": role, "sessionId": f"session-{number}", "uuid": key, "parentUuid": parent, "cwd": "/srv/shop"}
        yield fields | {"timestamp": time.isoformat(), "message": {"role": role, "content": content}}
        parent = key


def _coding_turns(chance: random.Random) -> Iterator[tuple[str, object]]:
    """Yields each record's role and content. A name of its own in each message keeps all of them distinct."""

    def name() -> str:
        return f"`{chance.choice(_WORDS)}_{chance.randrange(16**5):x}.py`"

    for _ in range(_TURNS):
        said = [sentence(chance, LASTING if chance.random() < 0.01 else PASSING) for _ in range(chance.randint(1, 3))]
        yield "user", " ".join([*said, f"Look at {name()}."])
        for _ in range(_REPLIES):
            said = [sentence(chance, PASSING) for _ in range(chance.choice((1, 2, 4, 8, 30)))]
            call = {"type": "tool_use", "id": name(), "name": "Read", "input": {"file_path": name()}}
            yield "assistant", [{"type": "text", "text": " ".join([f"I changed {name()}.", *said])}, call]
            output = "\n".join(chance.choices(_CODE, k=_TOOL_OUTPUT_LINES))
            yield "user", [{"type": "tool_result", "tool_use_id": call["id"], "content": output}]


def questions(count: int) -> list[str]:
    chance = random.Random(-1)
    asked = [text for label, text in _ROWS if label == "question"]
    days = ["", "", "", f" on {time_of(3000):%Y-%m-%d}", f" in {time_of(3000):%B %Y}"]
    return [sentence(chance, asked).rstrip(".?") + chance.choice(days) + "?" for _ in range(count)]
