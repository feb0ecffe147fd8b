"""Installs the programs that the tests need and pip cannot give, if they are missing. `make test` runs this first."""

import os
import shlex
import shutil
import subprocess
import sys

from chromium import NoChromiumError, chromium

_PLAYWRIGHT = (sys.executable, "-m", "playwright")
# Playwright tries several times, and by default waits 30 seconds for each answer.
_IMPATIENT = {"PLAYWRIGHT_DOWNLOAD_CONNECTION_TIMEOUT": "8000"}


def main() -> None:
    if not shutil.which("git") and not _install_package("git"):
        sys.exit("The tests need git, which could not be installed. Put it on PATH, and run `make test` again.")
    if _chromium_problem() and not _download_chromium():
        print("Playwright's Chromium is not to be had, so the system's package is next.", flush=True)
        _install_package("chromium")
        if problem := _chromium_problem():
            sys.exit(f"{problem}\nThe tests need Chromium or Chrome. Put one on PATH, and run `make test` again.")


def _chromium_problem() -> str | None:
    try:
        with chromium():
            return None
    except NoChromiumError as error:
        return str(error)


def _download_chromium() -> bool:
    if not _run(*_PLAYWRIGHT, "install", "--only-shell", "chromium"):
        return False
    # The system libraries need root, for which Playwright asks, so they are installed only if it cannot start.
    return not _chromium_problem() or (_run(*_PLAYWRIGHT, "install-deps", "chromium") and not _chromium_problem())


def _install_package(name: str) -> bool:
    as_root = ("sudo",) if os.geteuid() else ()
    if shutil.which("apt-get"):
        apt = (*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq")
        # One unreachable source fails the update, though another may have the package.
        _run(*apt, "update")
        return _run(*apt, "install", "-y", "--no-install-recommends", name)
    return bool(shutil.which("dnf")) and _run(*as_root, "dnf", "install", "-y", "-q", name)


def _run(*argv: str) -> bool:
    print(shlex.join(argv), flush=True)
    try:
        return subprocess.run(argv, env=_IMPATIENT | os.environ).returncode == 0
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        return False


if __name__ == "__main__":
    main()
