"""Runs a program to its end, within a time and a size of output, and leaves none of its processes behind."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MOST_OUTPUT = 4 * 2**20
_CHUNK = 2**16
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Outcome:
    status: int | None
    """None if it had to be stopped."""
    output: str
    errors: str
    """The end of stderr."""
    overflowed: bool


def run(argv: Sequence[str], given: bytes, folder: Path, environment: Mapping[str, str], timeout: float) -> Outcome:
    output, errors, pipe = bytearray(), bytearray(), subprocess.PIPE
    with subprocess.Popen(
        argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder, env=environment, start_new_session=True
    ) as process:
        try:
            status = _exchange(process, memoryview(given), output, errors, time.monotonic() + timeout)
        finally:
            # macOS refuses the signal if the whole group has ended already.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    return Outcome(status, output.decode(errors="replace"), errors.decode(errors="replace"), len(output) > MOST_OUTPUT)


def _exchange(
    process: "subprocess.Popen[bytes]", given: memoryview, output: bytearray, errors: bytearray, deadline: float
) -> int | None:
    """Ends with the program and not with its pipes, which a child that it left running may hold open."""
    assert process.stdin and process.stdout and process.stderr
    with selectors.DefaultSelector() as selector:
        os.set_blocking(process.stdin.fileno(), False)
        selector.register(process.stdin, selectors.EVENT_WRITE)
        selector.register(process.stdout, selectors.EVENT_READ, output)
        selector.register(process.stderr, selectors.EVENT_READ, errors)
        while time.monotonic() < deadline and len(output) <= MOST_OUTPUT:
            status = process.poll()
            ready = selector.select(_POLL_SECONDS if status is None else 0)
            if status is not None and not ready:
                return status
            for key, _ in ready:
                if key.fileobj is process.stdin:
                    if not (given := _write(key.fd, given)):
                        selector.unregister(process.stdin)
                        process.stdin.close()
                elif chunk := os.read(key.fd, _CHUNK):
                    key.data.extend(chunk)
                else:
                    selector.unregister(key.fileobj)
            del errors[:-MOST_OUTPUT]
    return None


def _write(descriptor: int, given: memoryview) -> memoryview:
    """Returns what is still to be written."""
    try:
        return given[os.write(descriptor, given[:_CHUNK]) :]
    except BlockingIOError:
        return given
    except BrokenPipeError:
        return given[:0]
