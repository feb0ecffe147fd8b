"""Serves /healthz, /readyz and /metrics. Other users can reach them, so they name no scope, path or memory."""

import time
from contextlib import suppress
from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, ProcessCollector, generate_latest

from dreamd.errors import DreamdError
from dreamd.service.loop import Service
from dreamd.service.status import read_status
from dreamd.store.migrate import require_newest
from dreamd.store.statistics import memories_by_tier

probes = APIRouter()
"""These two routes are all that `dreamd worker` serves."""


@probes.get("/healthz")
async def healthz(request: Request) -> Response:
    """Tells whether the main loop turns. It needs no thread, so it answers while all are busy."""
    healthy = request.app.state.service.healthy
    return PlainTextResponse("ok\n") if healthy else PlainTextResponse("the loop has stalled\n", 503)


@probes.get("/readyz")
def readyz(request: Request) -> Response:
    service: Service = request.app.state.service
    with suppress(DreamdError):
        if (store := service.store) and service.healthy and not service.problem:
            with store.transaction() as connection:
                require_newest(connection)
            return PlainTextResponse("ok\n")
    return PlainTextResponse("not ready; see the log or `dreamd doctor`\n", 503)


router = APIRouter()
router.include_router(probes)


@router.get("/metrics")
def metrics(request: Request) -> Response:
    return Response(generate_latest(_measure(request.app.state.service)), media_type=CONTENT_TYPE_LATEST)


def _measure(service: Service) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, namespace="dreamd", registry=registry)

    enabled = gauge("enabled", "Whether dreaming is switched on")
    enabled.set(service.settings.enabled)
    gauge("config_ok", "Whether the config file was accepted").set(not service.config_problem)
    gauge("loop_age_seconds", "Since the main loop last turned").set(time.monotonic() - service.last_pulse)
    database_up = gauge("database_up", "Whether the store answers")
    if (store := service.store) is None:
        return registry
    try:
        with store.transaction() as connection:
            status = read_status(connection, service.settings, service.home, datetime.now(UTC))
            tiers = memories_by_tier(connection)
    except DreamdError:
        return registry
    database_up.set(1)
    enabled.set(status.enabled and not status.paused)
    successes = [each.last_success.started_at.timestamp() for each in status.scopes if each.last_success]
    failing = [each for each in status.scopes if each.last_run and each.last_run.outcome == "failed"]
    newest = status.newest_message.timestamp() if status.newest_message else 0
    gauge("last_success_timestamp_seconds", "The last dream that ended well").set(max(successes, default=0))
    gauge("newest_message_timestamp_seconds", "When the newest message read was said").set(newest)
    gauge("backlog_messages", "Messages waiting for a dream").set(sum(each.backlog for each in status.scopes))
    gauge("unembedded_passages", "Passages that recall finds only by their words").set(status.unembedded)
    gauge("failing_scopes", "Scopes whose last dream failed").set(len(failing))
    next_run = gauge("next_run_timestamp_seconds", "When each phase is due", "phase")
    phase_failing = gauge("phase_failing", "Whether the phase failed last time", "phase")
    for name, phase in status.phases.items():
        next_run.labels(name).set(phase.next.timestamp())
        phase_failing.labels(name).set(bool(failing if name == "deep" else phase.problem))
    phase_failing.labels("embed").set(bool(status.embedding_problem))
    by_tier = gauge("memories", "Current memories", "tier")
    for tier, count in tiers.items():
        by_tier.labels(tier).set(count)
    return registry
