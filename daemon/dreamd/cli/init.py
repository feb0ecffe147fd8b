"""`dreamd init` finds the agents on this machine, and says or makes the changes that hook them up."""

import json
import os
import shlex
import shutil
import sys
import textwrap
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from pathlib import Path

import click

from dreamd.agent_setup import AgentReport, ChatReport, Estimate, Setup, set_up_chat
from dreamd.agents import AGENTS
from dreamd.agents.base import Installation
from dreamd.agents.entries import MODULE_ARGS
from dreamd.cli.invocation import Invocation, json_option
from dreamd.config.load import load_settings, plain_variables, secret_variables
from dreamd.config.schema import Settings
from dreamd.data_flows import Flow, agent_flow, flows
from dreamd.dream.rem import estimate_first_dream
from dreamd.errors import DreamdError
from dreamd.intake.ingest import Intake, read_sources
from dreamd.scopes import DEFAULT_SCOPE
from dreamd.text.clean import counted

_SOURCE = {
    "present": "already a source",
    "partly": "only the parts that your config names",
    "missing": "would become a source",
    "added": "now a source",
}
_KIND = {
    "mcp": "MCP server",
    "hook": "Start-of-session hook",
    "prompt-hook": "Prompt hook",
    "end-hook": "End-of-session hook",
    "plugin": "Plugin with the hooks and the MCP server",
    "target": "Block in its MEMORY.md",
}
_HOOK_UP = {
    "present": "already in {path}",
    "applied": "added to {path}",
    "missing": "--apply adds this to {path}",
    "manual": "{path} was left alone: {reason}. Add this by hand, unless it is there:",
    "failed": "could not edit {path}: {reason}. It needs this:",
}


@dataclass(frozen=True)
class _Report:
    config: Path
    home: Path
    dry_run: bool
    agents: list[AgentReport]
    chat: ChatReport
    flows: list[Flow]
    next: list[str]


@click.command()
@click.option("--apply", is_flag=True, help="Also hook up the agents, with backups, and make them the chat model.")
@click.option("--dry-run", is_flag=True, help="Write nothing.")
@click.option("--agent", "only", multiple=True, type=click.Choice(list(AGENTS)), help="Only this agent. Repeatable.")
@click.option("--personal", is_flag=True, help="Let OpenClaw's MEMORY.md hold your own memories in a git repository.")
@click.option("--no-chat", is_flag=True, help="Do not make your agents the chat model.")
@json_option
@click.pass_context
def command(
    ctx: click.Context, apply: bool, dry_run: bool, only: tuple[str, ...], personal: bool, no_chat: bool, as_json: bool
) -> None:
    """Stores no transcript and needs no database. Run it again after installing another agent."""
    cli: Invocation = ctx.obj
    settings = load_settings(cli.config_path)
    options = _options(cli, home_given=ctx.find_root().params["home"] is not None)
    setup = Setup(_installation(cli, settings, options), cli.home, dry_run, apply, personal)
    setup.create_config()
    agents = [setup.set_up(agent) for agent in setup.installed_agents() if not only or agent.name in only]
    with_history = [agent.name for agent in agents if any(source.files for source in agent.sources)]
    chat = set_up_chat(setup, settings.chat, with_history, declined=no_chat)
    if chat.status == "applied":
        settings = load_settings(cli.config_path)
        chat = replace(chat, first_dream=_first_dream(cli, settings))
    statuses = [chat.status, *(hook_up.status for agent in agents for hook_up in agent.hook_ups)]
    steps = [
        ["dream", "--dry-run"],
        ["dream"],
        ["service", "install"] if sys.platform in ("linux", "darwin") else ["run"],
        ["doctor"],
    ]
    if dry_run or "missing" in statuses:
        again = [word for name in only for word in ("--agent", name)] + ["--personal"] * personal
        steps.insert(0, ["init", "--apply", *again, *["--no-chat"] * no_chat])
    commands = [shlex.join([*_program(), *options, *step]) for step in steps]
    report = _Report(cli.config_path, cli.home.path, dry_run, agents, chat, list(flows(settings)), commands)
    if as_json:
        click.echo(json.dumps(asdict(report), ensure_ascii=False, default=str))
    else:
        _print(report)
    if failed := statuses.count("failed"):
        raise DreamdError(f"{counted(failed, 'hook-up')} failed")


def _installation(cli: Invocation, settings: Settings, options: list[str]) -> Installation:
    environment = {name: os.environ[name] for name in ("HF_HOME",) if name in os.environ}
    variables = tuple(name for name in plain_variables() | secret_variables(settings) if name not in environment)
    memory = cli.home.scope_folder(DEFAULT_SCOPE) / "MEMORY.md"
    return Installation((sys.executable, *MODULE_ARGS, *options), environment, memory, cli.config_path, variables)


def _first_dream(cli: Invocation, settings: Settings) -> Estimate:
    since = cli.now - timedelta(days=settings.chat.history_days)
    messages = read_sources(settings.source, settings, cli.home, Intake(), changed_since=since)
    calls, tokens = estimate_first_dream(messages, settings.chat, cli.now)
    return Estimate(settings.chat.history_days, calls, tokens)


def _options(cli: Invocation, home_given: bool) -> list[str]:
    """Spells out the home and config that this shell's variables chose, since an agent may not have them."""
    moved = not home_given and any(map(os.environ.get, ("XDG_DATA_HOME", "XDG_CONFIG_HOME")))
    home = ["--home", str(cli.home.path)] if home_given or moved else []
    return home + (["--config", str(cli.config_path)] if cli.config_given or moved else [])


def _program() -> list[str]:
    on_path, own = shutil.which("dreamd"), Path(sys.executable).with_name("dreamd")
    if not own.exists():
        return [sys.executable, *MODULE_ARGS]
    return ["dreamd" if on_path and own.samefile(on_path) else str(own)]


def _print(report: _Report) -> None:
    for agent in report.agents:
        _print_agent(agent)
    if not report.agents:
        click.echo(f"Found no agent's folder. For other transcripts, add a [[source]] to {report.config}.\n")
    _print_chat(report.chat, report.config)
    for heading, leaves in (("What leaves this machine", True), ("What goes to servers on this machine", False)):
        if chosen := [flow for flow in report.flows if flow.leaves == leaves]:
            click.secho(heading, bold=True)
        for flow in chosen:
            click.echo(f"  {flow.what}: {flow.to}" + (f" ({flow.setting})" if flow.setting else ""))
    written = "Nothing was written. The config would be" if report.dry_run else "The config is"
    click.echo(f"\n{written} {report.config}; memory goes to {report.home}.\n")
    click.secho("Next", bold=True)
    click.echo("\n".join(f"  {step}" for step in report.next))


def _print_agent(agent: AgentReport) -> None:
    click.secho(f"{agent.title} ({agent.root})", bold=True)
    for source in agent.sources:
        without = f", without {', '.join(source.exclude)}" if source.exclude else ""
        click.echo(f"  History: {source.path}, {counted(source.files, 'file')}: {_SOURCE[source.status]}{without}")
    if not agent.sources:
        click.echo("  History: none yet. --apply makes its folder, and reads it from the first session on.")
    for hook_up in agent.hook_ups:
        outcome = _HOOK_UP[hook_up.status].format(path=hook_up.path, reason=hook_up.reason)
        backup = f" (backup: {hook_up.backup})" if hook_up.backup else ""
        click.echo(f"  {_KIND[hook_up.kind]}: {outcome}{backup}")
        if hook_up.status not in ("present", "applied"):
            click.echo(textwrap.indent(hook_up.snippet, "      "), nl=False)
    click.echo("".join(f"  {note}\n" for note in agent.notes))


def _print_chat(chat: ChatReport, config: Path) -> None:
    click.secho("Chat model", bold=True)
    if chat.snippet:
        click.echo(f"  Your own agents: {_HOOK_UP[chat.status].format(path=config, reason=chat.reason)}")
        click.echo(textwrap.indent(chat.snippet, "      "), nl=False)
    elif chat.status == "declined":
        click.echo("  None, as --no-chat asks. Memories will be people's own sentences.")
    elif chat.agent:
        click.echo(f'  Already set: agent = "{chat.agent}"')
    else:
        click.echo('  Left as your settings have it. To use your agents, put agent = "same" under [chat].')
    if chat.status == "missing" and not chat.agent:
        flow = agent_flow("same")
        click.echo(f"  Then this leaves the machine too, unless you add --no-chat. {flow.what}: {flow.to}")
    for name, program in chat.programs.items():
        if program:
            click.echo(f"  {AGENTS[name].title}: {program}")
    if cost := chat.first_dream:
        amounts = f"{counted(cost.calls, 'call')} and {counted(cost.tokens, 'token')}"
        click.echo(f"  The first dream reads the last {cost.days:g} days, in about {amounts} of your allowance.")
        click.echo("  After that, a night usually takes two calls for each project that you worked in.")
    click.echo("".join(f"  Warning: {warning}\n" for warning in chat.warnings))
