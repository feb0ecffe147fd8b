"""A chat model behind a program that takes the prompt on stdin and prints the reply."""

import os
import signal
import subprocess
import tempfile
from contextlib import suppress

from dreamd.models.backends import OWN_PROMPT_MARK, Completion, OutageError, Request, SlowReplyError


class Command:
    def __init__(self, argv: list[str], setting: str = "chat.command") -> None:
        self._argv, self._setting = argv, setting

    def complete(self, request: Request) -> Completion:
        prompt = f"{OWN_PROMPT_MARK}\n{request.instructions}\n\n{request.material}\n"
        # dreamd's own variables can hold the keys of other services.
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("DREAMD_", "PG"))}
        environment = {
            name: value for name, value in environment.items() if name not in ("NOTIFY_SOCKET", "CREDENTIALS_DIRECTORY")
        }
        with tempfile.TemporaryDirectory(prefix="dreamd-chat-") as folder:
            try:
                process = subprocess.Popen(
                    self._argv,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,  # it may repeat the prompt
                    cwd=folder,
                    env=environment,
                    start_new_session=True,
                )
            except OSError as error:
                raise OutageError(f"could not run {self._setting} {self._argv[0]}: {error.strerror}") from None
            with process:
                try:
                    output, _ = process.communicate(prompt.encode(), request.timeout)
                except subprocess.TimeoutExpired:
                    raise SlowReplyError(f"{self._setting} did not answer within {request.timeout:.0f} s") from None
                finally:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            raise OutageError(
                f"{self._setting} {self._argv[0]} exited with {process.returncode}; run it by hand to see why"
            )
        return Completion(output.decode(errors="replace"))
