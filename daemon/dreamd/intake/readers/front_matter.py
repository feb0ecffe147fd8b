"""The few fields that dreamd takes from the head of a Markdown file."""

import re
from typing import Any

import yaml

from dreamd.intake.records import BadRecordError

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n((?:.*?\n)??)[ \t]*(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.S)
_ANY_FIELD = re.compile(r"""^["']?\w[\w -]*["']?:""", re.M)
# A field with the lines that belong to it. The others are not parsed, as models and templates write bad YAML there.
_WANTED = re.compile(
    r"""^["']?(type|tags?|date|created|draft|scope)["']?[ \t]*:(.*(?:\n(?:[ \t\]-].*|(?=\n)))*)""", re.M | re.I
)


class _Loader(yaml.BaseLoader):
    """Refuses aliases, with which a few lines expand to gigabytes."""

    def fetch_alias(self) -> None:
        raise yaml.YAMLError


def split(text: str) -> tuple[str, str]:
    """The front matter, and the body with its lines where they were."""
    found = _FRONT_MATTER.match(text)
    # Two rules around a paragraph are no front matter.
    if not found or not _ANY_FIELD.search(found[1]):
        return "", text
    return found[1], "\n" * found[0].count("\n") + text[found.end() :]


def fields_of(front_matter: str) -> dict[str, Any]:
    """Every value is text or a list, so that `no` and `2026` stay the tags that they are."""
    fields = {}
    for name, value in _WANTED.findall(front_matter):
        # Tags are often written as hashtags, which YAML takes for comments.
        value = re.sub(r"#(?=\w)", "", value) if name.lower().startswith("tag") else value
        try:
            fields[name.lower()] = yaml.load(f"value: {value.expandtabs(2)}", _Loader)["value"]
        except (yaml.YAMLError, RecursionError):
            raise BadRecordError(f"the {name.lower()} in the front matter is not valid YAML") from None
    return fields


def words_of(value: object) -> tuple[str, ...]:
    """Of a list, or of one line with commas or else spaces between them."""
    if isinstance(value, str):
        value = value.split("," if "," in value else None)
    listed = value if isinstance(value, list) else []
    return tuple(word.strip() for word in listed if isinstance(word, str) and word.strip())
