"""These commands are the ones that an agent waits for: context, recall, hook and mcp.

They import nothing heavy, and ask the running service. Only without it do they open the store themselves.
"""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import click

from dreamd.cli.invocation import Invocation, Time, command
from dreamd.cli.service_socket import Call, Reply, Request, ask_service
from dreamd.config.home import fingerprint_of
from dreamd.interrupts import stop_on_signals
from dreamd.publish.prepared import prepared_context
from dreamd.recall import MOST_RESULTS
from dreamd.scopes import checked_name

# A hook gives up soon, since a person waits for their prompt to be sent.
_SECONDS_FOR_A_HOOK, _SECONDS_FOR_THE_BLOCK, _SECONDS_FOR_A_SEARCH = 0.7, 5, 120
_LONGEST_PROMPT = 20_000


@command()
@click.option("--hook", type=click.Choice(["gemini"]), help="Print the JSON that this agent's hooks must give.")
def context(cli: Invocation, hook: str | None, scope: str | None, as_json: bool) -> None:
    """As much of MEMORY.md as fits a hook, and where the project's work was left. With DREAMD_OFF=1, nothing."""
    if as_json and not _is_off():
        _print(_answer(cli, _request(cli, "context", scope, json=True), _SECONDS_FOR_THE_BLOCK))
        return
    text = "" if _is_off() else _block(cli, scope)
    if hook or as_json:
        click.echo(_hook_output("SessionStart", text) if text else "{}")
    elif text:
        click.echo(text)


def _block(cli: Invocation, scope: str | None) -> str:
    now = cli.now.timestamp() if cli.given_now else time.time()
    if text := prepared_context(cli.home, fingerprint_of(cli.config_path), scope, now):
        return text
    # A hook that outlives its store must not make a new one.
    if not (cli.home.postgres.exists() or cli.home.socket.exists() or cli.settings.database.url):
        return ""
    reply = _answer(cli, _request(cli, "context", scope, json=False), _SECONDS_FOR_THE_BLOCK)
    _print(replace(reply, out=""))
    return reply.out


@command()
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1, MOST_RESULTS), default=10, show_default=True, help="Most results.")
@click.option("--budget", type=click.IntRange(1), metavar="TOKENS", help="Most tokens in the results' texts.")
@click.option("--as-of", type=Time(), help="Only what had been said and remembered by then.")
@click.option("--peek", is_flag=True, help="Do not count this as a use of the memories found.")
@click.option("--everywhere", is_flag=True, help="Search all of your projects.")
def recall(
    cli: Invocation,
    words: tuple[str, ...],
    limit: int,
    budget: int | None,
    as_of: datetime | None,
    peek: bool,
    everywhere: bool,
    scope: str | None,
    as_json: bool,
) -> None:
    """With - for QUERY, reads one query a line and prints one JSON array a line."""
    options = {"limit": limit, "budget": budget, "as_of": as_of and as_of.isoformat(), "peek": peek}
    options["everywhere"], writes = everywhere, not (peek or as_of)
    if words != ("-",):
        request = _request(cli, "recall", scope, query=" ".join(words), json=as_json, **options)
        _print(_answer(cli, request, _SECONDS_FOR_A_SEARCH, writes=writes))
        return
    from dreamd.cli.answers import search
    from dreamd.cli.output import print_json

    with cli.client(scope, writes=writes, warn_if_empty=not everywhere) as client:
        for line in sys.stdin:
            print_json(search(client, line, options))


@command(json=False)
@click.argument("event", type=click.Choice(["prompt", "end"]))
def hook(cli: Invocation, event: str, scope: str | None) -> None:
    """It reads the agent's JSON on stdin. `prompt` adds the memories that bear on a prompt, if hooks.prompt is set.
    `end` has the service read the session. Without the service both do nothing, and neither ever fails."""
    if _is_off():
        return
    # Whatever the agent sends, its prompt must go through.
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        given = json.load(sys.stdin)
        directory = str(given.get("cwd") or Path.cwd())
        if event == "end":
            ask_service(cli.home.socket, Request("end", directory), _SECONDS_FOR_A_HOOK)
            return
        # Gemini CLI may change its session's id between two prompts.
        session = str(given.get("transcript_path") or given.get("session_id"))
        options = {"session": session, "prompt": given["prompt"][:_LONGEST_PROMPT]}
        reply = ask_service(cli.home.socket, Request("prompt", directory, scope, options), _SECONDS_FOR_A_HOOK)
        if reply and reply.out:
            click.echo(_hook_output(given.get("hook_event_name", "UserPromptSubmit"), reply.out))


@command(json=False)
@click.option("--agent", metavar="NAME", default="agent", show_default=True, help="The name on what it writes.")
def mcp(cli: Invocation, agent: str, scope: str | None) -> None:
    """Serves the working directory's project, unless a scope is given. The agent can never purge."""
    options = {"agent": checked_name(agent), "off": _is_off()}
    printing = threading.Lock()

    def reply_to(message: str, handshake: str | None) -> None:
        # The settings are read anew for each message, so an outage or a mistake in them ends with its cause.
        fresh = cli.anew()
        request = _request(fresh, "mcp", scope, message=message, handshake=handshake, **options)
        if reply := _answer(fresh, request, _SECONDS_FOR_A_SEARCH, writes=True).out:
            with printing:
                click.echo(reply)

    stop_on_signals(at_once=True)  # Each write is one transaction.
    handshake: str | None = None
    running: list[threading.Thread] = []
    for message in filter(str.strip, sys.stdin):
        opens = _method_of(message) == "initialize"
        thread = threading.Thread(target=reply_to, args=(message, None if opens else handshake), daemon=True)
        thread.start()
        running = [each for each in (*running, thread) if each.is_alive()]
        handshake = message if opens else handshake
    for thread in running:
        thread.join(_SECONDS_FOR_A_SEARCH)


def _method_of(message: str) -> object:
    with suppress(ValueError, AttributeError, RecursionError):
        return json.loads(message).get("method")
    return None


def _is_off() -> bool:
    """Tells whether memory is switched off for this session, as dreamd does for the agents that it asks as a model."""
    return os.environ.get("DREAMD_OFF", "") not in ("", "0")


def _request(cli: Invocation, call: Call, scope: str | None, **options: object) -> Request:
    return Request(call, "" if scope else str(Path.cwd()), scope, options, fingerprint_of(cli.config_path))


def _answer(cli: Invocation, request: Request, seconds: float, *, writes: bool = False) -> Reply:
    # The service follows the real clock.
    if not cli.given_now and (reply := ask_service(cli.home.socket, request, seconds)):
        return reply
    from dreamd.cli.answers import answer

    return answer(request, lambda: cli.admin(writes=writes))


def _print(reply: Reply) -> None:
    if reply.out:
        click.echo(reply.out)
    if reply.err:
        click.echo(reply.err, err=True)
    if reply.status:
        raise click.exceptions.Exit(reply.status)


def _hook_output(event: str, text: str) -> str:
    return json.dumps({"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}})
