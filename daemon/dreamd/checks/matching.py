"""Finds the statements that another one may repeat, replace or be related to."""

from typing import Protocol

import numpy as np

from dreamd.models.embedder import Vectors
from dreamd.text.compare import is_first_person


class Said(Protocol):
    @property
    def statement(self) -> str: ...
    @property
    def speaker(self) -> str | None: ...


def about_the_same_person(first: Said, second: Said) -> bool:
    """Ana's "I live in Turku" says nothing of Ben. Anyone may repeat or correct "the port is 7010"."""
    same_speaker = (first.speaker or "").casefold() == (second.speaker or "").casefold()
    return same_speaker or not (is_first_person(first.statement) or is_first_person(second.statement))


class Neighbours:
    """An exact search: an approximate index can miss the one duplicate."""

    _NEAREST = 25

    def __init__(self) -> None:
        self._keys: list[str] = []
        self._vectors: Vectors | None = None

    def add(self, key: str, vector: Vectors) -> None:
        if self._vectors is None or len(self._vectors) == len(self._keys):
            room = np.empty((max(64, len(self._keys)), len(vector)), dtype=np.float32)
            self._vectors = room if self._vectors is None else np.concatenate([self._vectors, room])
        self._vectors[len(self._keys)] = vector
        self._keys.append(key)

    def nearest(self, vector: Vectors) -> list[tuple[str, float]]:
        """Keys with their cosines, nearest first."""
        if self._vectors is None:
            return []
        cosines = self._vectors[: len(self._keys)] @ vector
        least = np.partition(cosines, -self._NEAREST)[-self._NEAREST] if len(cosines) > self._NEAREST else -np.inf
        near = np.flatnonzero(cosines >= least)
        near = near[np.argsort(-cosines[near], kind="stable")[: self._NEAREST]]
        return [(self._keys[place], float(cosines[place])) for place in near]
