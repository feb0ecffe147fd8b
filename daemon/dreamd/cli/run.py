"""These commands serve, or give access to what is served: run, worker, web and token."""

import threading
import webbrowser
from contextlib import ExitStack
from datetime import tzinfo
from urllib.parse import urlencode

import click
import structlog

from dreamd.api import records
from dreamd.api.admin import service_address
from dreamd.cli.answers import answering
from dreamd.cli.invocation import Invocation, command
from dreamd.cli.output import minute, show
from dreamd.errors import DreamdError, UsageError, describe
from dreamd.scopes import DEFAULT_SCOPE, person_of
from dreamd.service.loop import Service
from dreamd.store.locks import pid_lock
from dreamd.web.access import owner_secret, sign_in_path


@click.command()
@click.pass_obj
def run(cli: Invocation) -> None:
    """Stays in the foreground. SIGTERM stops it; SIGHUP or an edit of the config reloads the settings."""
    if cli.given_now:
        raise UsageError("the service follows the real clock; for a simulation use `dreamd --now TIME dream --if-due`")
    service = Service(cli.settings, cli.home, cli.config_path)
    with pid_lock(cli.home.private_folder("locks"), "service", "the service"), ExitStack() as stack:
        cli.home.address_file.unlink(missing_ok=True)
        if cli.settings.http.enabled:
            _serve(service, stack)
        try:
            stack.enter_context(answering(service))
        except OSError as error:
            structlog.get_logger().error("no socket, so commands start slowly", reason=describe(error))
        service.run()


def _serve(service: Service, stack: ExitStack) -> None:
    from dreamd.web.app import address_of, listen, serving

    http = service.settings.http
    try:
        listener = stack.enter_context(listen(http.host, http.port))
        stack.enter_context(serving(service, listener))
    except (OSError, DreamdError) as error:
        # Another user's dreamd may have the port. Dreaming matters more.
        stack.close()
        structlog.get_logger().error("no HTTP; see [http]", port=http.port, reason=describe(error))
    else:
        service.home.address_file.write_text(address_of(listener))


@click.command()
@click.option("--health-port", type=click.IntRange(1, 65_535), help="Answer /healthz and /readyz here, on http.host.")
@click.pass_obj
def worker(cli: Invocation, health_port: int | None) -> None:
    """Stays in the foreground and does one job at a time. SIGTERM rolls the job back and leaves it to another."""
    if cli.given_now:
        raise UsageError("a worker follows the real clock; for a simulation use `dreamd --now TIME dream --if-due`")
    service = Service(cli.settings, cli.home, cli.config_path, only_worker=True)
    with ExitStack() as stack:
        if health_port:
            from dreamd.web.app import listen, serving_probes

            try:
                listener = stack.enter_context(listen(cli.settings.http.host, health_port))
            except OSError as error:
                raise DreamdError(f"cannot listen on port {health_port}: {error.strerror}") from None
            stack.enter_context(serving_probes(service, listener))
        service.run()


@command(json=False)
@click.option("--no-open", is_flag=True, help="Only print the link, which works once and for two minutes.")
@click.option("--port", type=click.IntRange(1, 65_535), help="Serve on this port, even if the service runs.")
def web(cli: Invocation, no_open: bool, port: int | None, scope: str | None) -> None:
    """Uses the service if it runs. Otherwise serves the pages and the API until Ctrl-C, and dreams only when asked."""
    from dreamd.web.app import address_of, listen, serving

    def open_link(address: str, *, serves: bool) -> None:
        link = address + sign_in_path(owner_secret(cli.settings, cli.home))
        link += f"&{urlencode({'scope': scope})}" if scope else ""
        click.echo(link)
        if not no_open:
            # It takes a thread, because some browsers are waited for.
            threading.Thread(target=webbrowser.open, args=(link,), daemon=serves).start()

    if not port and (address := service_address(cli.home)):
        open_link(address, serves=False)
        return
    service = Service(cli.settings, cli.home, cli.config_path, only_orders=True)
    try:
        # Any free port will do, since the service may start later and want its own.
        listener = listen("127.0.0.1", port or 0)
    except OSError as error:
        raise DreamdError(f"cannot listen on port {port}: {error.strerror}") from None
    # The store is opened here too, so that one which cannot be opened is an error now, not a page of one.
    with listener, cli.open_store() as service.store, serving(service, listener):
        open_link(address_of(listener), serves=True)
        click.echo("Serving until Ctrl-C.", err=True)
        service.run()


@command()
@click.argument("action", type=click.Choice(["list", "add", "revoke"], case_sensitive=False), default="list")
@click.argument("name", required=False)
@click.option("--agent", is_flag=True, help="For add: it acts as the agent NAME, and cannot decide for the person.")
def token(cli: Invocation, action: str, name: str | None, agent: bool, scope: str | None, as_json: bool) -> None:
    """A token reaches all scopes of one person: the one that --scope names, else `me`. Its secret is shown once."""
    if (action == "list") != (name is None):
        raise UsageError("add and revoke take the token's name, and list takes none")
    person = scope or DEFAULT_SCOPE
    if person != person_of(person):
        raise UsageError(f"a token is for a whole person, as in --scope {person_of(person)}")
    with cli.admin(writes=action != "list") as admin:
        if action == "add":
            added = admin.add_token(person, name or "", agent=agent)
            show(added, as_json, [added.token or ""])
            return
        if action == "revoke":
            admin.revoke_token(person, name or "")
        found = admin.tokens(scope)
    show(found, as_json, (_token_line(each, cli.settings.zone) for each in found), if_empty="No tokens.")


def _token_line(token: records.Token, zone: tzinfo) -> str:
    role = "an agent" if token.agent else "the person"
    return f"{token.person}  {token.name}  as {role}  {minute(token.created_at, zone)}"
