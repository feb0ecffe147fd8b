"""Real Postgres and the real embedder. Each test gets a clone of one migrated database, and a scratch HOME."""

import atexit
import gc
import itertools
import os
import shutil
import tempfile
from datetime import datetime
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings
from sqlalchemy import NullPool, create_engine, text
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.util import LRUCache

from dreamd.agents import AGENTS
from dreamd.config.schema import Source
from dreamd.intake.ingest import ingest
from dreamd.models import chat
from dreamd.models.command import path_folders
from dreamd.store import embedded
from dreamd.store.database import open_store
from dreamd.store.embedded import EmbeddedServer
from dreamd.store.migrate import migrate
from harness import Dreamd, ModelServer
from scripted import Model

settings.register_profile("seeded", derandomize=True, max_examples=200, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # The collector would walk all imported modules again and again.
# Two test processes fill the cores, and these libraries' threads would only spin.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
# The model is downloaded once, into the real cache.
os.environ.setdefault("HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface")))


def without_agents(folder):
    """A folder of PATH that holds a real agent is replaced by links to all else in it, such as git."""
    programs = [agent.program for agent in AGENTS.values()]
    if not any(os.path.lexists(Path(folder, program)) for program in programs):
        return folder
    stand_in = tempfile.mkdtemp(prefix="dreamd-path-")
    atexit.register(shutil.rmtree, stand_in, ignore_errors=True)
    for program in Path(folder).iterdir():
        if program.name not in programs:
            Path(stand_in, program.name).symlink_to(program)
    return stand_in


# Before any fixture or child process, so that no test can spend a developer's allowance or touch their agents' files.
os.environ["PATH"] = os.pathsep.join(map(without_agents, path_folders()))
for variable in ("OPENCLAW_PROFILE", *(name for agent in AGENTS.values() for name in agent.root_variables)):
    os.environ.pop(variable, None)


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("DREAMD_", "XDG_", "OPENAI_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def compile_each_statement_once():
    """Each command opens an engine of its own, and would spend a fifth of its time compiling the same SQL again."""
    cache = LRUCache(2000)
    with (
        patch(
            "dreamd.store.database.create_engine", partial(create_engine, execution_options={"compiled_cache": cache})
        ),
        # The cache's key holds the engine's dialect.
        patch.object(PGDialect_psycopg, "__eq__", lambda one, other: type(one) is type(other)),
        patch.object(PGDialect_psycopg, "__hash__", lambda _: 0),
    ):
        yield


@pytest.fixture(scope="session")
def new_database():
    with tempfile.TemporaryDirectory() as folder, EmbeddedServer(Path(folder)) as server:
        with patch.dict(embedded._SETTINGS, fsync="off"):  # every DROP DATABASE waits for a checkpoint
            url = server.url()
        admin = create_engine(url, isolation_level="AUTOCOMMIT")
        numbers = itertools.count()

        def create(template="migrated", name=None):
            name = name or f"test_{next(numbers)}"
            with admin.connect() as connection:
                connection.execute(text(f"CREATE DATABASE {name} TEMPLATE {template}"))
            return url.set(database=name)

        engine = create_engine(create("template0", "migrated"))
        with engine.begin() as connection:
            migrate(connection)
        engine.dispose()
        yield create
        admin.dispose()


@pytest.fixture
def dreamd(tmp_path, new_database):
    url = new_database()
    yield Dreamd(tmp_path / "home", url)
    # Left in place, every clone would be synced to disk when the server stops.
    with create_engine(
        url.set(database="postgres"), isolation_level="AUTOCOMMIT", poolclass=NullPool
    ).connect() as admin:
        admin.execute(text(f"DROP DATABASE {url.database} WITH (FORCE)"))


@pytest.fixture
def store(dreamd):
    with open_store(dreamd.settings.database, dreamd.folders) as store:
        yield store


@pytest.fixture
def ingest_only(dreamd, store):
    """Stores messages and leaves them without vectors, as the service's reading does."""

    def store_them(*messages):
        sources = [Source(path=dreamd.transcript(*messages))]
        ingest(store, sources, dreamd.settings, dreamd.folders, datetime.fromisoformat(dreamd.now))

    return store_them


@pytest.fixture
def without_database(tmp_path):
    return Dreamd(tmp_path / "home", None)


@pytest.fixture
def endpoint():
    with ModelServer() as server:
        yield server


@pytest.fixture
def model(dreamd, endpoint, monkeypatch):
    monkeypatch.setattr(chat, "RETRY_WAITS", (0, 0))
    return Model(dreamd, endpoint)
