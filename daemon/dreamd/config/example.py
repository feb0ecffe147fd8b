"""Prints config.example.toml: `python -m dreamd.config.example`."""

import json
import textwrap
from collections.abc import Iterator
from typing import get_origin

from dreamd.config.fields import Table
from dreamd.config.schema import Settings, tables

_HOW = """To change one, remove the # in front of it. The environment overrides this file, as in
DREAMD_GATES__MIN_HOURS=12. For a secret, add _file to its name to read it from a file:
api_key_file = "/run/secrets/key"."""


def example_config() -> str:
    lines = [*_comment(Settings.__doc__), *_comment(_HOW), "", *_keys(Settings)]
    for name, table in tables().items():
        repeated = get_origin(Settings.model_fields[name].annotation) is list
        lines += ["", *_comment(table.__doc__), f"#[[{name}]]" if repeated else f"[{name}]", *_keys(table)]
    return "\n".join(lines) + "\n"


def _keys(table: type[Table]) -> Iterator[str]:
    for name, field in table.model_fields.items():
        if table is not Settings or name not in tables():
            yield from _comment(field.description)
            yield f"#{name} = {json.dumps(field.examples[0] if field.examples else field.default)}"


def _comment(text: str | None) -> list[str]:
    return textwrap.wrap(" ".join((text or "").split()), 110, initial_indent="# ", subsequent_indent="# ")


if __name__ == "__main__":
    print(example_config(), end="")
