"""The launchd agent is checked as a file, and its command is run by hand. launchd itself is never asked."""

import plistlib
import subprocess
import sys
from pathlib import Path

from harness import Dreamd, write_program


def test_the_agent_runs_this_installation_and_holds_no_secret(tmp_path, monkeypatch):
    dreamd, key = Dreamd(tmp_path / "<my> $home", None), 's3cret "$a` \\'
    monkeypatch.setattr("dreamd.service.install.system", lambda: "Darwin")
    monkeypatch.setenv("PATH", str(write_program(tmp_path / "bin/launchctl", f'echo "$@" >> {tmp_path}/calls').parent))
    monkeypatch.setenv("DREAMD_GATES__MIN_HOURS", "12")
    argv = [sys.executable, "-P", "-m", "dreamd", "--home", str(dreamd.home), "--config", f"{dreamd.home}/config.toml"]
    assert plistlib.loads(dreamd.run("service", "show").stdout_bytes)["ProgramArguments"] == [*argv, "run"]

    monkeypatch.setenv("DREAMD_EMBEDDING__API_KEY", key)
    dreamd.run("service", "install")
    path = Path.home() / "Library/LaunchAgents/local.dreamd.plist"
    agent = plistlib.loads(path.read_bytes())
    assert agent["Label"] == path.stem and agent["EnvironmentVariables"]["DREAMD_GATES__MIN_HOURS"] == "12"
    assert "s3cret" not in path.read_text() and (dreamd.home / "service.env").stat().st_mode & 0o777 == 0o600
    shell = agent["ProgramArguments"][: -len(argv) - 1]
    assert agent["ProgramArguments"] == [*shell, *argv, "run"]
    printed = subprocess.check_output([*shell, "/usr/bin/printenv", "DREAMD_EMBEDDING__API_KEY"], env={}, text=True)
    assert printed == f"{key}\n"
    assert [line.split()[0] for line in (tmp_path / "calls").read_text().splitlines()] == ["bootout", "bootstrap"]
