from contextlib import ExitStack

import click
import structlog

from dreamd.cli.invocation import Invocation
from dreamd.errors import DreamdError, UsageError, describe
from dreamd.service.loop import Service
from dreamd.store.locks import pid_lock


@click.command()
@click.pass_obj
def command(cli: Invocation) -> None:
    """Stays in the foreground. SIGTERM stops it; SIGHUP or an edit of the config reloads the settings."""
    if cli.given_now:
        raise UsageError("the service follows the real clock; for a simulation use `dreamd --now TIME dream --if-due`")
    service = Service(cli.settings, cli.home, cli.config_path)
    with pid_lock(cli.home.private_folder("locks"), "service", "the service"), ExitStack() as stack:
        cli.home.address_file.unlink(missing_ok=True)
        if cli.settings.http.enabled:
            _serve(service, stack)
        service.run()


def _serve(service: Service, stack: ExitStack) -> None:
    from dreamd.web.server import address_of, listen, serving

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
