"""/healthz, /readyz and /metrics. Other users of the machine can reach them, so they name no scope, path or memory."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import structlog
import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, ProcessCollector, generate_latest
from sqlalchemy import func, select

from dreamd.errors import DreamdError
from dreamd.service.loop import Service
from dreamd.service.status import read_status
from dreamd.store.tables import memories


def health_app(service: Service) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/healthz")
    def healthz() -> Response:
        return PlainTextResponse("ok\n") if service.healthy else PlainTextResponse("the loop has stalled\n", 503)

    @app.get("/readyz")
    def readyz() -> Response:
        with suppress(DreamdError):
            if (store := service.store) and service.healthy and not service.problem:
                with store.transaction() as connection:
                    connection.execute(select(1))
                return PlainTextResponse("ok\n")
        return PlainTextResponse("not ready; see the log or `dreamd doctor`\n", 503)

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(_measure(service)), media_type=CONTENT_TYPE_LATEST)

    return app


@contextmanager
def serve_health(service: Service) -> Iterator[None]:
    settings = service.settings.http
    listener = None
    try:
        if settings.enabled:
            family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
            listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        # Another user's dreamd may have the port. Dreaming matters more than reporting on it.
        structlog.get_logger().error("no health checks; change [http]", port=settings.port, reason=error.strerror)
    if listener is None:
        yield
        return
    server = uvicorn.Server(uvicorn.Config(health_app(service), log_config=None, access_log=False, lifespan="off"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2)


def _measure(service: Service) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, namespace="dreamd", registry=registry)

    gauge("enabled", "Whether dreaming is switched on").set(service.settings.enabled)
    gauge("config_ok", "Whether the config file was accepted").set(not service.config_problem)
    gauge("loop_age_seconds", "Since the main loop last turned").set(time.monotonic() - service.last_pulse)
    database_up = gauge("database_up", "Whether the store answers")
    if (store := service.store) is None:
        return registry
    try:
        with store.transaction() as connection:
            status = read_status(connection, service.settings, service.home, datetime.now(UTC))
            current = select(memories.c.tier, func.count()).where(memories.c.status == "current")
            tiers = connection.execute(current.group_by(memories.c.tier)).all()
    except DreamdError:
        return registry
    database_up.set(1)
    successes = [each.last_success.started_at.timestamp() for each in status.scopes if each.last_success]
    failing = [each for each in status.scopes if each.last_run and each.last_run.outcome == "failed"]
    newest = status.newest_message.timestamp() if status.newest_message else 0
    gauge("last_success_timestamp_seconds", "The last dream that ended well").set(max(successes, default=0))
    gauge("newest_message_timestamp_seconds", "When the newest message read was said").set(newest)
    gauge("backlog_messages", "Messages waiting for a dream").set(sum(each.backlog for each in status.scopes))
    gauge("failing_scopes", "Scopes whose last dream failed").set(len(failing))
    next_run = gauge("next_run_timestamp_seconds", "When each phase is due", "phase")
    phase_failing = gauge("phase_failing", "Whether the phase failed last time", "phase")
    for name, phase in status.phases.items():
        next_run.labels(name).set(phase.next.timestamp())
        phase_failing.labels(name).set(bool(failing if name == "deep" else phase.problem))
    by_tier = gauge("memories", "Current memories", "tier")
    for tier, count in tiers:
        by_tier.labels(tier).set(count)
    return registry
