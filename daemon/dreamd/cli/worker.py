from contextlib import nullcontext

import click

from dreamd.cli.invocation import Invocation
from dreamd.cluster.needs import require_cluster
from dreamd.errors import UsageError


@click.command()
@click.option("--health-port", type=click.IntRange(1, 65_535), help="Answer /healthz and /readyz here, on http.host.")
@click.pass_obj
def command(cli: Invocation, health_port: int | None) -> None:
    """Stays in the foreground and does one job at a time. SIGTERM rolls the job back and leaves it to another."""
    if cli.given_now:
        raise UsageError("a worker follows the real clock; for a simulation use `dreamd --now TIME dream --if-due`")
    require_cluster(cli.settings)
    from dreamd.cluster.probes import answering_probes
    from dreamd.cluster.worker import Worker

    worker = Worker(cli.settings, cli.home, cli.config_path)
    with answering_probes(worker, health_port) if health_port else nullcontext():
        worker.run()
