"""Caches of what people said. A dream or a purge empties them, so a long-lived process neither grows nor keeps text."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

P = ParamSpec("P")
R = TypeVar("R")
_clearers: list[Callable[[], None]] = []


def cached(most: int) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Works like `functools.lru_cache`, with a cache that `clear_caches` empties."""

    def wrap(function: Callable[P, R]) -> Callable[P, R]:
        wrapped = functools.lru_cache(most)(function)
        _clearers.append(wrapped.cache_clear)
        return cast("Callable[P, R]", wrapped)

    return wrap


def clear_caches() -> None:
    for clear in _clearers:
        clear()
