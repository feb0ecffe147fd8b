"""Speaks the sd_notify protocol, and builds the user unit."""

import glob
import os
import re
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path

import structlog

_USER_UNIT = """\
[Unit]
Description=dreamd, memory for AI agents

[Service]
Type=notify
{command}
ExecReload=kill -HUP $MAINPID
# The service stops its own jobs and database, in order.
KillMode=mixed
TimeoutStopSec=30
WatchdogSec=180
Restart=on-failure
RestartSec=30
# Wrong settings do not mend themselves.
RestartPreventExitStatus=2
Nice=10
IOSchedulingClass=idle
UMask=0077
NoNewPrivileges=yes
LockPersonality=yes
RestrictRealtime=yes
# Not RestrictSUIDSGID: it blocks openat2, without which OpenClaw cannot write its files.
# A secret from a file. In config.toml, under [embedding]: api_key_file = "embedding-key"
#LoadCredential=embedding-key:%h/.config/dreamd/embedding-key

[Install]
WantedBy=default.target
"""


def tell_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            try:
                sender.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)
            except OSError as error:
                structlog.get_logger().debug("could not notify systemd", cause=error.strerror)


def user_unit(
    argv: Sequence[str] | None = None, environment: Mapping[str, str] | None = None, secrets: Path | None = None
) -> str:
    """Returns the text of a user unit. Without arguments it runs dreamd from where pipx puts it."""
    command = " ".join(_quoted(word).replace("$", "$$") for word in argv) if argv else "%h/.local/bin/dreamd run"
    lines = [f"Environment={_quoted(f'{name}={value}')}" for name, value in (environment or {}).items()]
    if secrets:
        # This path is a pattern and takes no quotes. A line break cannot be written in it, so it becomes a wildcard.
        pattern = re.sub(r"[\n\r\\]", "?", glob.escape(str(secrets)))
        lines.append(f"EnvironmentFile={pattern.replace('%', '%%')}")
    return _USER_UNIT.format(command="\n".join([f"ExecStart={command}", *lines]))


def environment_file(variables: Mapping[str, str]) -> str:
    escaped = {name: re.sub(r'["\\$`]', r"\\\g<0>", value) for name, value in variables.items()}
    return "".join(f'{name}="{value}"\n' for name, value in escaped.items())


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%") + '"'
