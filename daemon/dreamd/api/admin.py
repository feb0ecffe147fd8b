"""Works on the whole installation, whoever its scopes belong to. Only its owner may be given this."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path

from dreamd.api import records
from dreamd.api.client import Client
from dreamd.app import App
from dreamd.config.home import Home
from dreamd.config.schema import Settings, Source
from dreamd.dream.gates import write_stamp
from dreamd.dream.run import dream_again, estimate_dream, preview_dream, run_dream
from dreamd.errors import DreamdError, UsageError
from dreamd.intake.ingest import Intake, ingest
from dreamd.interrupts import DeadlinePassed, deadline
from dreamd.publish.diary import retirements
from dreamd.publish.files import prepare_contexts, publish
from dreamd.recall.vectors import fill_vectors, reembed
from dreamd.scopes import DEFAULT_SCOPE, checked_name
from dreamd.service.schedule import queue_now
from dreamd.service.status import Status, read_status
from dreamd.store import ledger, tokens, transfer
from dreamd.store.database import Store, open_store
from dreamd.store.locks import holder_of, pid_lock
from dreamd.store.migrate import has_been_written, register_writer
from dreamd.store.passages import count_unembedded
from dreamd.store.renames import present_name
from dreamd.store.schedule import set_paused
from dreamd.store.scopes import known_scopes


@dataclass(frozen=True)
class Dream:
    run: records.Run
    preview: str
    """A dry run has the diary entry that the dream would write."""
    retired: list[records.Change]
    """These changes took memories out of the prompt."""


@dataclass(frozen=True)
class Restored:
    rows: int
    scopes: list[str]
    saved_as: Path | None
    """The store that was replaced is in this backup."""
    tokens: list[records.Token]
    """Only the backup had these tokens."""
    tokens_are_valid: bool
    unwritten: list[str]


@dataclass(frozen=True)
class Admin:
    app: App
    accounts: Store | None = None
    """In a dry run this is the real store, which keeps the calls that were paid for."""

    @contextmanager
    def dry_run(self) -> Iterator["Admin"]:
        """Yields an admin whose changes are all rolled back."""
        with self.app.store.dry_run() as store:
            yield Admin(replace(self.app, store=store), self.app.store)

    def client(self, *, whole_store: bool = False) -> Client:
        """Returns a client for the default scope, whose clock stands at this admin's time."""
        app = self.app
        return Client(app.store, app.settings, app.home, DEFAULT_SCOPE, clock=lambda: app.now, whole_store=whole_store)

    def scopes(self, only: str | None = None) -> list[str]:
        """Returns the scopes that hold anything, or only the one that has or had this name."""
        with self.app.store.transaction() as connection:
            only = only and present_name(connection, only)
            return [scope for scope in known_scopes(connection) if only in (None, scope)]

    def ingest(self, sources: Sequence[Source]) -> Intake:
        """Stores the new messages of these sources. `embed` or the service gives them their vectors."""
        return ingest(self.app.store, sources, self.app.settings, self.app.home, self.app.now)

    def unembedded(self, person: str | None = None) -> int:
        """Returns how many passages recall finds only by their words, since they have no vector yet."""
        with self.app.store.transaction() as connection:
            return count_unembedded(connection, person)

    def embed(self, person: str | None = None) -> None:
        """Completes the search index, newest first. If it is interrupted, the next call goes on from there."""
        # The whole may rightly take hours, so the deadline holds for each batch.
        in_time = partial(deadline, self.app.settings.budget.deadline_seconds)
        try:
            fill_vectors(self.app.store, self.app.embedder, person, each_batch=in_time)
        except DeadlinePassed as error:
            raise DreamdError(str(error)) from None

    def reembed(self) -> int:
        """Switches the store to the configured embedding model, and returns how many texts it embedded."""
        return reembed(self.app.store, self.app.embedder)

    def dream(self, scope: str, *, gated: bool = False) -> Dream:
        """Dreams one scope now, and leaves its messages to `embed`. If `gated`, it obeys the time and session gates."""
        if self.accounts:
            run, entry = preview_dream(self.app, scope, self.accounts, gated=gated)
            return Dream(records.Run.of(run), entry, [])
        run, changes = run_dream(self.app, scope, gated=gated), []
        if run.outcome in ("dreamed", "partial"):
            with self.app.store.transaction() as connection:
                changes = [entry.change for entry in ledger.entries_of_run(connection, run)]
        return Dream(records.Run.of(run), "", list(map(records.Change.of, retirements(changes))))

    def queue_again(self, scope: str, since: datetime | None) -> None:
        """Has the next dream read the scope's stored evidence anew."""
        dream_again(self.app, scope, since)

    def estimate(self, scope: str, *, gated: bool = False) -> tuple[int, int]:
        """Returns the calls and tokens that a dream over the scope would take."""
        return estimate_dream(self.app, scope, gated=gated)

    def status(self, scope: str | None = None, *, below: bool = False) -> Status:
        """Tells how dreaming is going in every scope, or in one and perhaps those below it."""
        with self.app.store.transaction() as connection:
            return read_status(connection, self.app.settings, self.app.home, self.app.now, scope, below=below)

    def set_paused(self, paused: bool) -> None:
        """Stops scheduled dreams on every host, or lets them go on."""
        with self.app.store.transaction() as connection:
            set_paused(connection, self.app.now if paused else None)

    def queue_light(self) -> None:
        """Has the service read this host's sources now, and not at the next scheduled time."""
        with self.app.store.transaction() as connection:
            queue_now(connection, self.app.settings, "light")

    def prepare_contexts(self) -> None:
        """Writes the missing answers that `dreamd context` gives without opening the store."""
        prepare_contexts(self.app)

    def tokens(self, person: str | None = None) -> list[records.Token]:
        with self.app.store.transaction() as connection:
            return list(map(records.Token.of, tokens.tokens_of(connection, person)))

    def find_token(self, secret: str) -> records.Token | None:
        with self.app.store.transaction() as connection:
            token = tokens.find_token(connection, secret)
        return records.Token.of(token) if token else None

    def add_token(self, person: str, name: str, *, agent: bool = False) -> records.Token:
        """Returns the new token with its secret, which cannot be had again."""
        token = tokens.Token(person, checked_name(name), agent, self.app.now)
        with self.app.store.transaction() as connection:
            return records.Token.of(token, token=tokens.add_token(connection, token))

    def revoke_token(self, person: str, name: str) -> None:
        with self.app.store.transaction() as connection:
            tokens.revoke_token(connection, person, checked_name(name))

    @contextmanager
    def exporting(self) -> Iterator[Iterator[str]]:
        """Yields the lines of the whole store as JSON Lines, from one consistent moment."""
        with self.app.store.transaction() as connection:
            yield transfer.export_lines(connection)

    def import_lines(self, lines: Iterable[str]) -> int:
        """Fills an empty store from an export, writes its files, and returns the number of rows."""
        with self.app.store.transaction() as connection:
            rows = transfer.import_lines(connection, lines)
        for scope in self.scopes():
            publish(self.app, scope)
        return rows

    def backup(self, file: Path | None = None) -> Path:
        """Writes a backup to the file, or else to dreamd's home, where only the newest are kept."""
        path = file or transfer.new_backup_path(self.app.home, self.app.now)
        transfer.write_backup(self.app.store, path)
        if not file:
            transfer.prune_backups(self.app.home, self.app.settings.retention.backups)
        return path


def service_address(home: Home) -> str | None:
    """Returns the address at which the service answers, if it is running and got its port."""
    is_running = holder_of(home.private_folder("locks"), "service")
    return home.address_file.read_text() if is_running and home.address_file.exists() else None


def restore_store(settings: Settings, home: Home, now: datetime, file: Path, *, replace: bool = False) -> Restored:
    """Puts the store back as a backup has it. It opens the store itself, once the service is locked out."""
    with pid_lock(home.private_folder("locks"), "service", "the service"), ExitStack() as stack:
        try:
            app = App(stack.enter_context(open_store(settings.database, home)), settings, home, now)
            with app.store.transaction() as connection:
                is_new = not has_been_written(connection)
                register_writer(connection, now)
                before = known_scopes(connection)
            saved_as = _save_before_restore(app, replace)
        except DreamdError as error:
            if isinstance(error, UsageError) or settings.database.url:
                raise
            remedy = f"If the store is damaged, move {home.postgres} aside and run this command again."
            raise DreamdError(f"{error}\n{remedy}") from error
        # A token that the replaced store lacks may have been revoked there.
        with_tokens = is_new or not replace
        rows, found = transfer.restore_backup(app.store, file, with_tokens=with_tokens)
        after, unwritten = Admin(app).scopes(), []
        for scope in sorted({*before, *after}):
            unwritten += publish(app, scope)
            write_stamp(home, scope, None)  # The next dream sets it from the restored runs.
    return Restored(rows, after, saved_as, list(map(records.Token.of, found)), with_tokens, unwritten)


def _save_before_restore(app: App, may_replace: bool) -> Path | None:
    with app.store.transaction() as connection:
        if not transfer.holds_data(connection):
            return None
    if not may_replace:
        raise UsageError("this store holds data; add --replace to back it up and replace it")
    path = transfer.new_backup_path(app.home, app.now)
    return Admin(app).backup(path.with_stem(f"before-restore-{path.stem}"))
