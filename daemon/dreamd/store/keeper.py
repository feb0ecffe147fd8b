"""Starts the embedded server, and stops it once its last user is gone, even if that user was killed.

It runs as a script without site-packages: `keeper.py USERS_LOCK LIFE_DESCRIPTOR COMMAND...`.
"""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time

_STOP_SECONDS = 20


def main(users_lock: str, life: str, *command: str) -> None:
    users = os.open(users_lock, os.O_WRONLY)
    server = subprocess.Popen(command, pass_fds=[int(life)])

    def stop_when_unused() -> None:
        # The lock is kept until the server has ended, so that a new user waits and then starts another.
        fcntl.flock(users, fcntl.LOCK_EX)
        server.send_signal(signal.SIGINT)
        time.sleep(_STOP_SECONDS)
        server.send_signal(signal.SIGQUIT)

    threading.Thread(target=stop_when_unused, daemon=True).start()
    server.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
