from contextlib import ExitStack

import click

from dreamd.cli.invocation import Invocation
from dreamd.errors import DreamdError, UsageError
from dreamd.service.loop import Service


@click.command()
@click.option("--health-port", type=click.IntRange(1, 65_535), help="Answer /healthz and /readyz here, on http.host.")
@click.pass_obj
def command(cli: Invocation, health_port: int | None) -> None:
    """Stays in the foreground and does one job at a time. SIGTERM rolls the job back and leaves it to another."""
    if cli.given_now:
        raise UsageError("a worker follows the real clock; for a simulation use `dreamd --now TIME dream --if-due`")
    service = Service(cli.settings, cli.home, cli.config_path, only_worker=True)
    with ExitStack() as stack:
        if health_port:
            from dreamd.web.server import listen, serving_probes

            try:
                listener = stack.enter_context(listen(cli.settings.http.host, health_port))
            except OSError as error:
                raise DreamdError(f"cannot listen on port {health_port}: {error.strerror}") from None
            stack.enter_context(serving_probes(service, listener))
        service.run()
