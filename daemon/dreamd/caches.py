"""Caches of what people said. A dream or a purge ends them, so a long-lived process neither grows nor keeps text."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

_Given = ParamSpec("_Given")
_Found = TypeVar("_Found")
_clearers: list[Callable[[], None]] = []


def cached(most: int) -> Callable[[Callable[_Given, _Found]], Callable[_Given, _Found]]:
    def wrap(function: Callable[_Given, _Found]) -> Callable[_Given, _Found]:
        wrapped = functools.lru_cache(most)(function)
        on_clearing(wrapped.cache_clear)
        return cast("Callable[_Given, _Found]", wrapped)

    return wrap


def on_clearing(clear: Callable[[], None]) -> None:
    _clearers.append(clear)


def clear_caches() -> None:
    for clear in _clearers:
        clear()
