"""A backup is an export, compressed."""

import gzip
import os
import secrets
import tempfile
import zlib
from datetime import datetime
from pathlib import Path

from dreamd.config.home import Home
from dreamd.errors import DreamdError
from dreamd.store.database import Store
from dreamd.store.transfer import export_lines, import_lines

_PATTERN = "dreamd-*.jsonl.gz"


def new_backup_path(home: Home, now: datetime) -> Path:
    return home.private_folder("backups") / _PATTERN.replace("*", f"{now:%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}")


def write_backup(store: Store, path: Path) -> None:
    """The file appears whole or not at all, readable by its owner only."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".dreamd-") as folder:
            unfinished = Path(folder, path.name)
            unfinished.touch(mode=0o600)
            with unfinished.open("wb") as file, store.transaction() as connection:
                with gzip.open(file, "wt", compresslevel=4, encoding="utf-8") as text:
                    text.writelines(f"{line}\n" for line in export_lines(connection))
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(path)
    except OSError as error:
        raise DreamdError(f"could not write {path}: {error.strerror}") from error


def kept_backups(home: Home) -> list[Path]:
    """Oldest first."""
    return sorted(home.private_folder("backups").glob(_PATTERN))


def prune_backups(home: Home, keep: int) -> None:
    for path in kept_backups(home)[:-keep]:
        path.unlink()


def restore_backup(store: Store, path: Path) -> int:
    try:
        with gzip.open(path, "rt", encoding="utf-8") as lines, store.transaction() as connection:
            return import_lines(connection, lines, replace=True)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DreamdError(f"{path} is damaged, or not the output of `dreamd backup`; nothing was restored") from None
