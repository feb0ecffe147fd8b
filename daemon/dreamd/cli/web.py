import threading
import webbrowser
from urllib.parse import urlencode

import click

from dreamd.cli.invocation import Invocation, scope_option
from dreamd.errors import DreamdError
from dreamd.service.loop import Service
from dreamd.store.locks import holder_of
from dreamd.web.access import owner_secret
from dreamd.web.server import address_of, listen, serving
from dreamd.web.site.session import sign_in_path


@click.command()
@click.option("--no-open", is_flag=True, help="Only print the link, which works once and for two minutes.")
@click.option("--port", type=click.IntRange(1, 65_535), help="Serve on this port, even if the service runs.")
@scope_option
@click.pass_obj
def command(cli: Invocation, no_open: bool, port: int | None, scope: str | None) -> None:
    """Uses the service if it runs. Otherwise serves the pages and the API until Ctrl-C, and dreams only when asked."""

    def show(address: str, *, serves: bool) -> None:
        link = address + sign_in_path(owner_secret(cli.settings, cli.home))
        link += f"&{urlencode({'scope': scope})}" if scope else ""
        click.echo(link)
        if not no_open:
            # In a thread, because some browsers are waited for.
            threading.Thread(target=webbrowser.open, args=(link,), daemon=serves).start()

    if not port and holder_of(cli.home.private_folder("locks"), "service") and cli.home.address_file.exists():
        show(cli.home.address_file.read_text(), serves=False)
        return
    service = Service(cli.settings, cli.home, cli.config_path, only_orders=True)
    try:
        # Any free port, since the service may start later and want its own.
        listener = listen("127.0.0.1", port or 0)
    except OSError as error:
        raise DreamdError(f"cannot listen on port {port}: {error.strerror}") from None
    # Held open here too, so that a store which cannot be opened is an error now, not a page of one.
    with listener, cli.open_store() as service.store, serving(service, listener):
        show(address_of(listener), serves=True)
        click.echo("Serving until Ctrl-C.", err=True)
        service.run()
