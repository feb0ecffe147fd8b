"""Runs a dreamd command in a fork of this process, which has the modules loaded, and follows it step by step.

A step is an SQL statement, a commit, a call to the model, or the opening or renaming of a file in memory/. They are
seen through SQLAlchemy's events and Python's audit hooks, so the product has no hook for this.
"""

import gc
import os
import select
import signal
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from sqlalchemy import Engine, event

from dreamd.cli import main

_PATIENCE_SECONDS = 60
# A step belongs to the phase of the first of these functions that is on the stack.
_PHASES = {
    "publish": "publishing",
    "prepare_contexts": "publishing",
    "fill_vectors": "embedding",
    "fill_memory_vectors": "embedding",
    "ingest": "light",
    "light": "light",
    "run_light": "light",
    "_check": "deep",
    "_read": "REM",
    "_commit": "deep",
    "_conclude": "deep",
}
# This names a step by its phase and its number in that phase.
Place = tuple[str, int]


class Command:
    def __init__(
        self,
        home: Path,
        arguments: Sequence[object],
        prepare: Callable[[], object] = lambda: None,
        pause_at: Place | None = None,
    ) -> None:
        """Starts the command in a fork, where `prepare` runs first. It stands still before the step `pause_at`."""
        self.steps: list[str] = []
        self.phases: list[str] = []
        self.status, self.output, self.hung = 0, "", False
        self._unfinished = b""
        (self._trace, trace), (self._output, output) = os.pipe(), os.pipe()
        sys.stdout.flush()
        self.pid = os.fork()
        if not self.pid:
            _become(["dreamd", "--home", str(home), *map(str, arguments)], trace, output, prepare, pause_at)
        os.close(trace)
        os.close(output)

    def reach(self, step: float) -> bool:
        """Waits until it has begun that many steps, and returns False if it ended first."""
        while len(self.steps) < step:
            if not select.select([self._trace], [], [], _PATIENCE_SECONDS)[0]:
                self.hung = True
                self.kill()
            if not self._read():
                return False
        return True

    def steps_so_far(self) -> int:
        while select.select([self._trace], [], [], 0)[0] and self._read():
            pass
        return len(self.steps)

    def wait_for_pause(self, place: Place) -> None:
        """Waits until it stands still at its `pause_at`, or has ended."""
        while self.phases.count(place[0]) < place[1] and self.reach(len(self.steps) + 1):
            pass
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def pause(self) -> bool:
        """Holds it still, and returns False if it has ended."""
        os.kill(self.pid, signal.SIGSTOP)
        found = os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        return bool(found and found.si_code == os.CLD_STOPPED)

    def resume(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)

    def finish(self) -> "Command":
        self.reach(float("inf"))
        os.close(self._trace)
        with os.fdopen(self._output, errors="replace") as output:
            self.output = output.read()
        self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self

    @property
    def last_words(self) -> str:
        return f"exit status {self.status}, {self.output.strip()[-300:]!r}"

    def _read(self) -> bool:
        data = os.read(self._trace, 65536)
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        for phase, _, step in (line.decode().partition(": ") for line in lines):
            self.phases.append(phase)
            self.steps.append(step)
        return bool(data)


def _become(
    argv: list[str], trace: int, output: int, prepare: Callable[[], object], pause_at: Place | None
) -> NoReturn:
    status = 1
    try:
        gc.freeze()  # or the collector would copy every page that the fork shares
        os.dup2(output, 1)
        os.dup2(output, 2)
        sys.stdout, sys.stderr = os.fdopen(1, "w"), os.fdopen(2, "w")
        _report_steps(trace, pause_at)
        prepare()
        sys.argv = argv
        main()
    except SystemExit as ended:
        status = int(ended.code or 0)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def _report_steps(trace: int, pause_at: Place | None) -> None:
    begun = Counter[str]()

    def report(step: str) -> None:
        stack = {frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe())}
        phase = next((phase for function, phase in _PHASES.items() if function in stack), "locks, gates and records")
        os.write(trace, f"{phase}: {' '.join(step[:60].split())}\n".encode())
        begun[phase] += 1
        if (phase, begun[phase]) == pause_at:
            os.kill(os.getpid(), signal.SIGSTOP)

    def on_audit(name: str, arguments: tuple[Any, ...]) -> None:
        if name == "socket.connect":  # libpq does not go through Python's sockets
            report("CALL")
        writes = name == "os.rename" or (name == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if writes and "/memory/" in str(arguments[0]):
            report(f"FILE {name} {Path(arguments[0]).name}")

    event.listen(Engine, "before_cursor_execute", lambda _connection, _cursor, statement, *_: report(statement))
    event.listen(Engine, "commit", lambda _: report("COMMIT"))
    sys.addaudithook(on_audit)
