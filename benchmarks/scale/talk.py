"""Any amount of made-up talk, from the model-written sentences in sentences.tsv."""

import json
import random
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

A_SESSION = 20
START = datetime(2025, 1, 1, tzinfo=UTC)
_APART = timedelta(minutes=5)
_LASTING = ("rule", "preference", "decision", "fact", "event")
_WORD = re.compile(r"\b[a-z]{5,}\b")

_ROWS = [line.split("\t") for line in (Path(__file__).parents[1] / "sentences.tsv").read_text("utf-8").splitlines()]
LASTING = [text for label, text in _ROWS if label in _LASTING]
PASSING = [text for label, text in _ROWS if label not in (*_LASTING, "pasted")]
# With its repeats, so that common words stay common.
_WORDS = [word for _, text in _ROWS for word in _WORD.findall(text)]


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


def questions(count: int) -> list[str]:
    chance = random.Random(-1)
    asked = [text for label, text in _ROWS if label == "question"]
    days = ["", "", "", f" on {time_of(3000):%Y-%m-%d}", f" in {time_of(3000):%B %Y}"]
    return [sentence(chance, asked).rstrip(".?") + chance.choice(days) + "?" for _ in range(count)]
