"""Scopes are paths: `me` is a person or an agent, `me/shop` one of their projects."""

import re

from dreamd.errors import UsageError

DEFAULT_SCOPE = "me"
LONGEST_SCOPE = 200
# A scope is also a folder: no part may climb out, hide, or take the name of a published file.
_PART = re.compile(r"(?!(?:memory|dreams)\.md)[a-z0-9_-][a-z0-9._-]*")


def parse_scope(text: str) -> str:
    scope = text.strip().strip("/").lower()
    if len(scope) > LONGEST_SCOPE or not all(_PART.fullmatch(part) for part in scope.split("/")):
        raise ValueError(
            f"a scope is a path such as me/shop, of at most {LONGEST_SCOPE} letters a-z, digits, '.', '_' and '-', "
            "in which no part starts with '.', 'memory.md' or 'dreams.md'"
        )
    return scope


def checked_scope(text: str) -> str:
    try:
        return parse_scope(text)
    except ValueError as error:
        raise UsageError(str(error)) from None


def checked_name(name: str) -> str:
    """Returns the name of an agent or a token, if it is a valid one."""
    if not re.fullmatch(r"\w[\w .-]{0,39}", name):
        raise UsageError("a name is up to 40 letters, digits, spaces, '.', '_' and '-'")
    return name


def person_of(scope: str) -> str:
    return scope.partition("/")[0]


def lineage(scope: str) -> list[str]:
    """Returns what a scope sees: its ancestors and itself."""
    parts = scope.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]


def flat_name(scope: str) -> str:
    """Returns the scope as the name of a single file or folder. No scope has a "+" of its own."""
    return scope.replace("/", "+")
