"""How a cluster's queue is doing. Plain SQL, so that a host without the extra can tell."""

from dataclasses import dataclass

from sqlalchemy import Connection, text

from dreamd.config.schema import Settings
from dreamd.text.clean import counted

QUEUE_SCHEMA = "dreamd_queue"

_READING = text(f"""
    SELECT count(*) FILTER (WHERE status = 'todo'), count(*) FILTER (WHERE status = 'doing'),
        (SELECT count(*) FROM {QUEUE_SCHEMA}.procrastinate_workers
         WHERE last_heartbeat > now() - make_interval(secs => :stalled)),
        (SELECT CAST(extract(epoch FROM now() - min(at)) AS integer) FROM {QUEUE_SCHEMA}.procrastinate_events
         WHERE job_id = (SELECT min(id) FROM {QUEUE_SCHEMA}.procrastinate_jobs WHERE status = 'todo'))
    FROM {QUEUE_SCHEMA}.procrastinate_jobs
""")


@dataclass(frozen=True)
class QueueStatus:
    waiting: int
    running: int
    workers: int
    longest_wait_seconds: int | None

    def __str__(self) -> str:
        served = counted(self.workers, "worker") if self.workers else "no worker serves it"
        return f"{counted(self.waiting, 'job')} waiting, {self.running} running; {served}"


def read_queue(connection: Connection, settings: Settings) -> QueueStatus | None:
    """None unless this host is of a cluster, or the store has jobs or workers all the same."""
    queue = QueueStatus(0, 0, 0, None)
    if connection.scalar(text("SELECT to_regnamespace(:name)"), {"name": QUEUE_SCHEMA}):
        queue = QueueStatus(*connection.execute(_READING, {"stalled": settings.cluster.stalled_seconds}).one())
    return queue if settings.cluster.enabled or queue.waiting or queue.running or queue.workers else None
