"""A backup is an export, compressed."""

import gzip
import os
import secrets
import tempfile
import zlib
from datetime import datetime
from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.dialects.postgresql import insert

from dreamd.config.home import Home
from dreamd.errors import DreamdError
from dreamd.store.database import Store
from dreamd.store.tables import tokens
from dreamd.store.tokens import Token, load_tokens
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
    """With those that a restore has made."""
    return sorted(home.private_folder("backups").glob(f"*{_PATTERN}"))


def prune_backups(home: Home, keep: int) -> None:
    for path in sorted(home.private_folder("backups").glob(_PATTERN))[:-keep]:
        path.unlink()


def restore_backup(store: Store, path: Path, *, with_tokens: bool) -> tuple[int, list[Token]]:
    """The store's own tokens stay. Returns the number of rows, and the tokens that only the backup has."""
    try:
        with gzip.open(path, "rt", encoding="utf-8") as lines, store.transaction() as connection:
            own = connection.execute(select(tokens)).all()
            rows = import_lines(connection, lines, replace=True)
            others = load_tokens(connection, tokens.c.digest.not_in([token.digest for token in own]))
            if not with_tokens:
                connection.execute(delete(tokens))
            for token in own:
                row = token._asdict()
                connection.execute(insert(tokens).values(row).on_conflict_do_update(tokens.primary_key, set_=row))
            return rows, others
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DreamdError(f"{path} is damaged, or not the output of `dreamd backup`; nothing was restored") from None
