"""Prints docs/commands.md: `python -m dreamd.cli.reference`."""

import textwrap

import click

from dreamd.cli import COMMANDS, dreamd

_OPENING = """\
# Commands

Generated from `--help`. The global options go before the command, and `--scope` and `--json` after it. The default
[scope](sources.md#scopes) is the working directory's project, if it has one, else `me`. Times are ISO 8601; one
without an offset is in the configured zone. Programs will want [JSON and exit status](api.md#the-command-line).
"""
_SHARED = ("help", "scope", "as_json", "json")


def reference() -> str:
    root = click.Context(dreamd, info_name="dreamd", terminal_width=112, **dreamd.context_settings)
    parts = [_OPENING, _indented(dreamd.get_help(root))]
    for name in COMMANDS:
        command = dreamd.get_command(root, name)
        assert command is not None
        context = click.Context(command, root, name)
        text = context.make_formatter()
        command.format_usage(context, text)
        command.format_help_text(context, text)
        own = [each.get_help_record(context) for each in command.params if each.name not in _SHARED]
        own += [(key, each.get_short_help_str(80)) for key, each in getattr(command, "commands", {}).items()]
        if rows := [row for row in own if row]:
            text.write_paragraph()
            with text.indentation():
                text.write_dl(rows)
        parts += [f"## {name}\n", _indented(text.getvalue())]
    return "\n".join(parts)


def _indented(text: str) -> str:
    return textwrap.indent(text.rstrip(), "    ") + "\n"


if __name__ == "__main__":
    print(reference(), end="")
