"""Runs commands as a user who is not root, in a scratch home that has nothing of this machine's."""

import os
import pwd
import shlex
import shutil
import subprocess
from contextlib import contextmanager

# Only what downloads need is inherited.
_INHERITED = ("PIP_", "SSL_", "HF_HUB_", "HF_ENDPOINT", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "LANG")
_NOT_INHERITED = ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "PIP_CACHE_DIR", "PIP_NO_COMPILE")
# PATH holds these alone, so that no real agent or service manager can be found.
_PROGRAMS = ("git", "sh", "du", "uname")


class CheckError(Exception):
    pass


def require(holds, what, shown=""):
    if not holds:
        raise CheckError(f"{what}\n{shown}".strip())


class User:
    """Is the caller, or `nobody` if the caller is root. All users under one folder share their downloads."""

    def __init__(self, folder, name):
        self.home = folder / name
        self.bin = self.home / ".local/bin"
        self.bin.mkdir(parents=True)
        for program in _PROGRAMS:
            (self.bin / program).symlink_to(shutil.which(program))
        self.variables = {
            key: value
            for key, value in os.environ.items()
            if key.upper().startswith(_INHERITED) and key not in _NOT_INHERITED
        }
        self.variables |= {"HOME": str(self.home), "PATH": str(self.bin), "TZ": "UTC"}
        self.variables |= {"HF_HOME": str(folder / "models"), "PIP_CACHE_DIR": str(folder / "downloads")}
        self._account = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        self.take(self.home)

    def take(self, folder):
        if self._account:
            for path in (folder, *folder.rglob("*")):
                os.chown(path, self._account["user"], self._account["group"], follow_symlinks=False)

    def write(self, name, text, mode=0o644):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        self.take(self.home / path.relative_to(self.home).parts[0])
        return path

    def run(self, *command, cwd=None, given=""):
        """Returns what the command printed. It must succeed."""
        options = self._options(cwd)
        done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=900, **options)
        failure = f"`{shlex.join(map(str, command))}` exited with {done.returncode}"
        require(done.returncode == 0, failure, (done.stdout + done.stderr)[-3000:])
        return done.stdout

    @contextmanager
    def running(self, *command, log):
        with log.open("w") as output:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **self._options(None)
            )
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()

    def _options(self, cwd):
        return {"cwd": cwd or self.home, "env": self.variables, **self._account}
