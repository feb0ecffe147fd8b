"""Runs a client in a pseudo-terminal, since dreamd leaves out the sessions that a script starts."""

import os
import pty
import re
import select
import signal
import subprocess
import termios
import time
from contextlib import suppress

PATIENCE = 120
ENTER, DOWN = "\r", "\x1b[B"
_UNSEEN = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]P_].*?(?:\x07|\x1b\\)|\s")
_WHERE_IS_THE_CURSOR = b"\x1b[6n"


class StepError(Exception):
    pass


class Terminal:
    """`dialogs` has the keys to press when some words appear."""

    def __init__(self, argv, folder, environment, dialogs):
        self._dialogs, self._printed = dict(dialogs), b""
        self._keyboard, device = pty.openpty()
        termios.tcsetwinsize(device, (50, 160))
        streams = {"stdin": device, "stdout": device, "stderr": device}
        self._process = subprocess.Popen(["setsid", "--ctty", *argv], cwd=folder, env=environment, **streams)
        os.close(device)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._keyboard)

    @property
    def shown(self):
        """Returns all that it has printed, without spaces, for which a client may move the cursor instead."""
        return _UNSEEN.sub("", self._printed.decode(errors="replace"))

    def send(self, line):
        """Types a line, and presses Enter only once it shows, or the client would take both for a paste."""
        before = len(self.shown)
        self._press(line)
        self.wait_for(lambda: len(self.shown) > before, "what was typed")
        self._press(ENTER)

    def quit(self, command):
        self.send(command)
        self.wait_for(lambda: self._process.poll() is not None, "the client to end")

    def wait_for(self, condition, what):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline or (self._process.poll() is not None and not condition()):
                raise StepError(f"gave up waiting for {what}; the screen ends with {self.shown[-600:]!r}")
            self._watch(0.2)
            for words in [words for words in self._dialogs if words.replace(" ", "") in self.shown]:
                self._press(*self._dialogs.pop(words))

    def _press(self, *keys):
        for key in keys:
            # Clients ignore keys just after they have drawn something new.
            self._watch(1)
            os.write(self._keyboard, key.encode())

    def _watch(self, seconds):
        deadline = time.monotonic() + seconds
        # Reading fails once the client has ended.
        with suppress(OSError):
            while (left := deadline - time.monotonic()) > 0 and select.select([self._keyboard], [], [], left)[0]:
                self._printed += (chunk := os.read(self._keyboard, 2**16))
                if _WHERE_IS_THE_CURSOR in chunk:
                    os.write(self._keyboard, b"\x1b[1;1R")
