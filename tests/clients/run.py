"""Runs real clients against dreamd and a scripted model, in a network namespace that has only loopback.

It needs Linux, `unshare` and git. The clients are installed from npm, and never taken from this machine.
"""

import argparse
import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import platformdirs
from huggingface_hub.constants import HF_HOME
from programs import CLIENTS
from round_trip import RoundTrip
from terminal import StepError

from dreamd.models.embedder import local_embedder

PINS = json.loads(Path(__file__).with_name("package.json").read_text())
CACHE = platformdirs.user_cache_path("dreamd-clients")
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def node_folder():
    """Returns a folder that has Node alone, since the one where it is installed may hold clients too."""
    least = int(PINS["engines"]["node"].removeprefix(">="))
    folder = CACHE / "bin"
    folder.mkdir(parents=True, exist_ok=True)
    found = {name: shutil.which(name) for name in ("node", "npm")}
    if not all(found.values()) or major_version(found["node"]) < least:
        found = {name: CACHE / "node/bin" / name for name in found}
        if not found["node"].exists():
            if not shutil.which("micromamba"):
                sys.exit(f"Install Node {least} or later with npm, or else micromamba.")
            create = ["micromamba", "create", "-q", "-y", "-p", CACHE / "node", "-c", "conda-forge"]
            subprocess.run([*create, f"nodejs>={least}"], check=True)
    for name, program in found.items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(program)
    return folder


def major_version(node):
    return int(subprocess.check_output([node, "--version"], text=True).removeprefix("v").partition(".")[0])


def folder_of(client):
    return CACHE / f"{client.program}-{PINS['dependencies'][client.package]}"


def install(client, node):
    folder = folder_of(client)
    if (folder / "installed").exists():
        return
    folder.mkdir(exist_ok=True)
    package = {"dependencies": {client.package: PINS["dependencies"][client.package]}}
    (folder / "package.json").write_text(json.dumps(package))
    argv = [node / "npm", "install", "--no-audit", "--no-fund", "--loglevel=error", *client.npm_options]
    subprocess.run(argv, cwd=folder, env=os.environ | {"PATH": f"{node}:{os.environ['PATH']}"}, check=True)
    (folder / "installed").touch()


def isolate():
    """Starts this program again without a network. The namespace for processes ends whatever a client leaves."""
    user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    unshare = ["unshare", *user, "--net", "--pid", "--mount-proc", "--kill-child"]
    # As the first process, the shell reaps orphans such as the database.
    os.execvp("unshare", [*unshare, "sh", "-c", '"$@"; exit', "sh", sys.executable, *sys.argv, "--isolated"])


def bring_up_loopback():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("The namespace has more than loopback.")
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def passes(client, scratch):
    """Prints a line for each step, up to the first that fails."""
    path = [folder_of(client) / "node_modules/.bin", CACHE / "bin"]
    trip = RoundTrip(client, scratch / client.program, path, HF_HOME)
    with trip.running:
        for step in trip.STEPS:
            start, label = time.monotonic(), f"{client.program:10}{step.replace('_', ' '):13}"
            try:
                getattr(trip, step)()
            except (StepError, OSError, subprocess.TimeoutExpired) as error:
                print(f"{label}FAILED: {error}", flush=True)
                return False
            print(f"{label}ok  {time.monotonic() - start:3.0f} s", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clients", nargs="*", help=f"any of {', '.join(CLIENTS)}; default: all")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.clients) - set(CLIENTS):
        parser.error(f"no such client: {', '.join(unknown)}")
    clients = [CLIENTS[name] for name in options.clients or CLIENTS]
    if not options.isolated:
        node = node_folder()
        for client in clients:
            install(client, node)
        local_embedder().embed(["This downloads the model while there is a network."])
        isolate()
    bring_up_loopback()
    scratch = Path(tempfile.mkdtemp(prefix="clients-")).resolve()
    failed = [client.program for client in clients if not passes(client, scratch)]
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}. The home folders are kept in {scratch}.")
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
