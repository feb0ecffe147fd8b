"""Runs dreamd unattended, and reports how that is going.

`loop` is the main thread. `schedule` queues the jobs that are due, `worker` takes them from the queue, `process` is the
child in which they run, and `jobs` says what each one does. `status` and `doctor` only report.
"""
