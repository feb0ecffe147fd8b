import importlib
import pkgutil
import subprocess
import sys

import click

from dreamd import cli


def test_every_command_in_the_package_is_offered_once():
    modules = [importlib.import_module(f"dreamd.cli.{each.name}") for each in pkgutil.iter_modules(cli.__path__)]
    written = {each for module in modules for each in vars(module).values() if isinstance(each, click.Command)}
    offered = [
        cli.dreamd.get_command(click.Context(cli.dreamd), name) for group in cli.GROUPS.values() for name in group
    ]
    nested = [each for command in offered for each in getattr(command, "commands", {}).values()]
    assert written - {cli.dreamd, *nested} == set(offered)
    assert len(offered) == len(set(offered))


def test_help_leads_with_the_everyday_commands_and_imports_none_of_them():
    program = "import sys, dreamd.cli as c; c.dreamd(['--help'], standalone_mode=False); print(*sys.modules)"
    *lines, modules = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    headings = [line for line in lines if line.endswith(":") and not line.startswith(" ")]
    assert headings[:2] == ["Options:", "Everyday commands:"]
    assert not {"dreamd.api", "pydantic", "sqlalchemy"} & set(modules.split())
