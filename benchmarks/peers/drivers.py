"""Prepares each system's driver, which runs in that system's own environment and on a new database."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import environments
import postgres
from children import BenchmarkError, Launcher
from job import MEASURED, Job, Json

DEFAULT_WORK = Path(tempfile.gettempdir(), "dreamd-peers")


@dataclass(frozen=True)
class Driver:
    system: str
    python: Path
    launcher: Launcher

    def run(self, job: Job) -> list[Json]:
        """Returns a measurement for each way in which the system was used."""
        print(f"Measuring {self.system}", file=sys.stderr)
        home = self.launcher.home
        home.mkdir(mode=0o700)
        job.write(home / "job.json")
        script = Path(__file__).resolve().with_name(f"drive_{self.system.lower()}.py")
        self.launcher.run(self.python, script, home / "job.json")
        return json.loads((home / MEASURED).read_text(encoding="utf-8"))


@contextmanager
def prepared(systems: Sequence[str], work: Path, chat_url: str) -> Iterator[list[Driver]]:
    """Installs what is missing in the work folder, and runs Postgres while the drivers are in use."""
    installed = work / "environments"
    installed.mkdir(parents=True, exist_ok=True)
    if work.stat().st_uid != os.geteuid():
        raise BenchmarkError(f"{work} belongs to another user, whose programs would be run: choose another --work")
    run = Path(tempfile.mkdtemp(prefix="run-", dir=work))
    run.chmod(0o711)  # Postgres may run as another user.
    print(f"Logs are in {run}", file=sys.stderr)
    models = {"HF_HOME": str(Path(os.environ.get("HF_HOME") or work / "models").expanduser().resolve())}

    # All installing comes first, so that none of it runs beside a measurement or fails after a long one.
    installer = Launcher(work / "home", run / "install.log", models)
    programs = environments.postgres_programs(installed, installer)
    pythons = {system: environments.python_for(system, installed, installer) for system in systems}

    variables = models | {"OPENAI_BASE_URL": chat_url, "OPENAI_API_KEY": "none"}
    with postgres.serve(programs, run / "postgres", run / "postgres.log") as create_database:
        drivers = []
        for system, python in pythons.items():
            name = system.lower()
            launcher = Launcher(run / name, run / f"{name}.log", variables | _settings(system, create_database(name)))
            drivers.append(Driver(system, python, launcher))
        yield drivers


def _settings(system: str, database: str) -> dict[str, str]:
    if system != "dreamd":
        return {"DATABASE_URL": database, "HF_HUB_OFFLINE": "1"}
    # PYTHONPATH can choose another checkout of dreamd.
    paths = [str(Path(path).resolve()) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    return {"DREAMD_DATABASE__URL": database, "PYTHONPATH": os.pathsep.join(paths)}
