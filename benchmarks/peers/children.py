"""Starts child processes with a scratch HOME and no telemetry, and ends each by its own process id."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

# Only what downloads and threads need is inherited, so that no key of the user's reaches a system under test.
_INHERITED = ("PATH", "LANG", "TMPDIR", "PYTHONDONTWRITEBYTECODE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")
_INHERITED_PREFIXES = ("HF_", "OMP_", "PIP_", "SSL_", "HTTP_PROXY", "HTTPS_PROXY")
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HINDSIGHT_API_OTEL_TRACES_ENABLED": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MEM0_TELEMETRY": "False",
    "ORT_DISABLE_TELEMETRY": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}


class BenchmarkError(Exception):
    """A failure whose message says enough without a traceback."""


@dataclass(frozen=True)
class Launcher:
    """Children start in `home`, and their output is added to `log`."""

    home: Path
    log: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    account: Mapping[str, Any] = field(default_factory=dict)
    """Popen's user and group arguments."""

    def setting(self, **variables: str) -> Self:
        return replace(self, variables={**self.variables, **variables})

    def run(self, *command: str | Path) -> None:
        with self.start(*command) as child:
            if child.wait():
                raise self.failure(f"{Path(command[0]).name} exited with status {child.returncode}")

    @contextmanager
    def start(self, *command: str | Path, stop: int = signal.SIGTERM) -> Iterator[subprocess.Popen[bytes]]:
        self.home.mkdir(parents=True, exist_ok=True)
        with self.log.open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            try:
                child = subprocess.Popen(command, cwd=self.home, env=self._environment(), **streams, **self.account)
            except OSError as error:
                raise BenchmarkError(f"cannot start {command[0]}: {error.strerror}") from None
        try:
            yield child
        finally:
            child.send_signal(stop)
            try:
                child.wait(30)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()

    def wait_until(self, ready: Callable[[], bool], server: subprocess.Popen[bytes], name: str) -> None:
        deadline = time.monotonic() + 600
        while not ready():
            if server.poll() is not None or time.monotonic() > deadline:
                raise self.failure(f"{name} did not start")
            time.sleep(0.2)

    def failure(self, what: str) -> BenchmarkError:
        ending = self.log.read_text(encoding="utf-8", errors="replace").splitlines()[-15:]
        return BenchmarkError("\n    ".join([f"{what}. The end of {self.log}:", *ending]))

    def _environment(self) -> dict[str, str]:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name in _INHERITED or name.upper().startswith(_INHERITED_PREFIXES)
        }
        no_proxy = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")]))
        own = {"HOME": str(self.home), "TZ": "UTC", "no_proxy": no_proxy}
        return {**inherited, **own, **self.variables, **_NO_TELEMETRY}


@contextmanager
def closed_port() -> Iterator[int]:
    """Holds a port on loopback that refuses every connection."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def free_port() -> int:
    with closed_port() as port:
        return port


def unwind_on_sigterm() -> None:
    """By default Python dies at once, which would leave its children running."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def run_as_script(main: Callable[[], None]) -> None:
    unwind_on_sigterm()
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
