import click

from dreamd.cli.invocation import Invocation
from dreamd.errors import UsageError
from dreamd.service.loop import Service
from dreamd.store.locks import pid_lock
from dreamd.web.health import serve_health


@click.command()
@click.pass_obj
def command(cli: Invocation) -> None:
    """Stays in the foreground. SIGTERM stops it; SIGHUP or an edit of the config reloads the settings."""
    if cli.given_now:
        raise UsageError("the service follows the real clock; for a simulation use `dreamd --now TIME dream --if-due`")
    service = Service(cli.settings, cli.home, cli.config_path)
    with pid_lock(cli.home.private_folder("locks"), "service", "the service"), serve_health(service):
        service.run()
