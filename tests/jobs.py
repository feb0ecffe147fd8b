"""The service's scheduler and worker, in this process and on a given clock."""

import socket

from dreamd.app import App
from dreamd.service.jobs import perform
from dreamd.service.schedule import catch_up, queue_orders
from dreamd.service.worker import Worker
from dreamd.store import queue

ORDERS = [queue.ORDERED_READING, queue.ORDERED]
EVERY_QUEUE = [*ORDERS, queue.SCHEDULED_READING, queue.SCHEDULED, queue.queue_of_host(socket.gethostname())]


def work_off(dreamd, store, now, do=perform, queues=EVERY_QUEUE, paused_since=None):
    """Runs a worker until no job is ready, and returns the jobs that it did."""
    done = []

    def in_process(job, job_id, settings, go_on):
        done.append(job)
        return do(job, App(queue.fenced(store, job_id), settings, dreamd.folders, now))

    settings = dreamd.settings
    worker = Worker(store, settings, in_process, lambda: now)
    worker.follow(settings, queues, paused_since)
    worker.run(wait=False)
    return done


def serve(dreamd, store, now, do=perform):
    """Does what a service that starts at this time would, and names each job by its phase and scope."""
    queue.install_queue(store)
    with store.transaction() as connection:
        catch_up(connection, dreamd.settings, now)
    return [f"{job.phase} {job.scope or ''}".strip() for job in work_off(dreamd, store, now, do)]


def serve_orders(dreamd, store, now, **options):
    queue.install_queue(store)
    with store.transaction() as connection:
        queue_orders(connection)
    return work_off(dreamd, store, now, queues=ORDERS, **options)
