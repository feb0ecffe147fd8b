"""Runs one throwaway Postgres server on loopback, with its default settings."""

import os
import pwd
import secrets
import shutil
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from children import BenchmarkError, Launcher, free_port


@contextmanager
def serve(programs: Path, folder: Path, log: Path) -> Iterator[Callable[[str], str]]:
    """Yields a function that creates a database and returns its URL. `folder` is made, and removed afterwards."""
    port, password = str(free_port()), secrets.token_hex(16)
    folder.mkdir(mode=0o700)
    try:
        (folder / "password").write_text(password)
        launcher = Launcher(folder, log).setting(
            PGDATA=str(folder / "data"), PGHOST="127.0.0.1", PGPORT=port, PGUSER="postgres", PGPASSWORD=password
        )
        if os.geteuid() == 0:
            launcher = _unprivileged(launcher, programs)
        access = ("--username=postgres", "--auth=scram-sha-256", "--pwfile=password")
        launcher.run(programs / "initdb", "--encoding=UTF8", "--locale=C.UTF-8", *access)

        def is_ready() -> bool:
            with launcher.start(programs / "pg_isready", "--quiet") as probe:
                return probe.wait() == 0

        def create_database(name: str) -> str:
            launcher.run(programs / "createdb", name)
            return f"postgresql://postgres:{password}@127.0.0.1:{port}/{name}"

        # No Unix socket; and SIGINT, since after SIGTERM Postgres waits for its clients.
        with launcher.start(programs / "postgres", "-h", "127.0.0.1", "-k", "", stop=signal.SIGINT) as server:
            launcher.wait_until(is_ready, server, "Postgres")
            yield create_database
    finally:
        shutil.rmtree(folder)


def _unprivileged(launcher: Launcher, programs: Path) -> Launcher:
    """Postgres refuses to run as root."""
    nobody = pwd.getpwnam("nobody")
    for parent in (*programs.parents, *launcher.home.parents):
        if not parent.stat().st_mode & 0o001:
            raise BenchmarkError(f"Postgres runs as nobody, who cannot enter {parent}: choose another --work")
    for path in (launcher.home, *launcher.home.iterdir()):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return replace(launcher, account={"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []})
