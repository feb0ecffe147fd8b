"""Installs each peer and Postgres in the work folder, once for each set of versions."""

import importlib.util
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from children import BenchmarkError, Launcher

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

_TORCH = "torch==2.13.0"
_BOTH = (_TORCH, "sentence-transformers==6.3.0")
_MEM0 = (*_BOTH, "mem0ai[nlp]==2.2.1", "spacy==3.8.21", "psycopg[binary,pool]>=3.2,<4")
# Without this model mem0 goes on silently, with no lemmas for its keyword search.
_SPACY_MODEL = "spacy-model-en_core_web_sm=3.8.0"
# With openai 3, Hindsight 1.2.0 can fail at start. With dateparser 1.5 it ignores a question's dates.
_HINDSIGHT = (*_BOTH, "hindsight-api-slim[local-ml]==1.2.0", "openai==2.54.0", "dateparser==1.4.2")
# The Postgres that dreamd embeds lacks pg_trgm, which Hindsight needs.
_POSTGRES = ("postgresql=18.6", "pgvector=0.8.1")


def postgres_programs(work: Path, launcher: Launcher) -> Path:
    return _once(work / "postgres", _POSTGRES, lambda folder: _conda(folder, launcher, *_POSTGRES)) / "bin"


def python_for(system: str, work: Path, launcher: Launcher) -> Path:
    if system == "dreamd":
        return _dreamd_python()
    return {"mem0": _mem0_python, "Hindsight": _hindsight_python}[system](work, launcher)


def _dreamd_python() -> Path:
    if importlib.util.find_spec("dreamd"):
        return Path(sys.executable)
    if (python := Path(__file__).resolve().parents[2] / ".venv/bin/python").exists():
        return python
    raise BenchmarkError("dreamd is not installed: run `make install` first")


def _mem0_python(work: Path, launcher: Launcher) -> Path:
    def install(folder: Path) -> None:
        _venv(folder, _MEM0, launcher)
        _conda(folder / "spacy-model", launcher, "--no-deps", _SPACY_MODEL)
        (site_packages,) = folder.glob("lib/python*/site-packages")
        for part in list((folder / "spacy-model").glob("**/en_core_web_sm*.dist-info")):
            for source in (part, part.with_name("en_core_web_sm")):
                shutil.copytree(source, site_packages / source.name)
        launcher.run(folder / "bin/python", "-c", "import spacy; spacy.load('en_core_web_sm')")

    python = _once(work / "mem0", [*_MEM0, _SPACY_MODEL], install) / "bin/python"
    _download_models(python, launcher, SentenceTransformer=EMBEDDER)
    return python


def _hindsight_python(work: Path, launcher: Launcher) -> Path:
    python = _once(work / "hindsight", _HINDSIGHT, lambda folder: _venv(folder, _HINDSIGHT, launcher)) / "bin/python"
    _download_models(python, launcher, SentenceTransformer=EMBEDDER, CrossEncoder=RERANKER)
    return python


def _once(folder: Path, versions: Sequence[str], install: Callable[[Path], None]) -> Path:
    # Written last, so that an install that was cut short starts over.
    stamp, wanted = folder / "installed.txt", "\n".join(versions)
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        install(folder)
        stamp.write_text(wanted)
    return folder


def _venv(folder: Path, requirements: Sequence[str], launcher: Launcher) -> None:
    launcher.run(sys.executable, "-m", "venv", folder)
    launcher.run(folder / "bin/python", "-m", "pip", "install", "--no-cache-dir", *requirements)


def _conda(folder: Path, launcher: Launcher, *arguments: str) -> None:
    if not (micromamba := shutil.which("micromamba")):
        raise BenchmarkError("micromamba is not on PATH; it installs Postgres and mem0's language model")
    launcher.run(micromamba, "create", "-y", "-p", folder, "--override-channels", "-c", "conda-forge", *arguments)


def _download_models(python: Path, launcher: Launcher, **models: str) -> None:
    """Downloads the models beforehand, so that the peer itself can run offline."""
    loads = "; ".join(f"st.{loader}({name!r})" for loader, name in models.items())
    launcher.run(python, "-c", f"import sentence_transformers as st; {loads}")
