"""What the global options stand for, and the options that commands share."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dreamd.config.home import locate
from dreamd.errors import UsageError
from dreamd.scopes import lineage, parse_scope

# `dreamd context` must answer sooner than these can be imported, so each function takes what it needs.
if TYPE_CHECKING:
    from dreamd.app import App
    from dreamd.config.schema import Settings, Source
    from dreamd.store.database import Store


class Invocation:
    def __init__(self, home: Path | None, config: Path | None, now: datetime | None) -> None:
        self.home, self.config_path = locate(home, config)
        self.config_given, self.given_now = config is not None, now

    @cached_property
    def settings(self) -> "Settings":
        from dreamd.config.load import load_settings
        from dreamd.logs import configure_logs

        settings = load_settings(self.config_path, required=self.config_given)
        configure_logs(settings.log.level or "warning", settings.log.format)
        return settings

    @cached_property
    def now(self) -> datetime:
        return self.zoned(self.given_now) if self.given_now else datetime.now(UTC)

    def zoned(self, time: datetime) -> datetime:
        return (time if time.tzinfo else time.replace(tzinfo=self.settings.zone)).astimezone(UTC)

    @contextmanager
    def open_store(self, *, writes: bool = False) -> Iterator["Store"]:
        from dreamd.store.database import open_store
        from dreamd.store.writers import register_writer

        with open_store(self.settings.database, self.home) as store:
            if writes:
                with store.transaction() as connection:
                    register_writer(connection, self.now)
            yield store

    @contextmanager
    def open_app(self) -> Iterator["App"]:
        from dreamd.app import App

        with self.open_store(writes=True) as store:
            yield App(store, self.settings, self.home, self.now)

    def scope_to_write(self, store: "Store", given: str | None) -> str:
        from dreamd.intake.projects import Projects
        from dreamd.store.renames import present_name

        scope = given or Projects(self.settings.project, store).working_scope()
        with store.transaction() as connection:
            return present_name(connection, scope)

    def scope(self, store: "Store", given: str | None) -> str:
        """The one given, else the working directory's project. Says so if it is empty and others are not."""
        from dreamd.store.scopes import known_scopes

        scope = self.scope_to_write(store, given)
        with store.transaction() as connection:
            known = known_scopes(connection)
        if known and not set(known) & set(lineage(scope)):
            click.echo(f"Scope {scope} holds nothing. Try --scope with one of: {', '.join(known[:20])}", err=True)
        return scope


def given_sources(paths: Sequence[Path], scope: str | None) -> list["Source"]:
    from dreamd.config.schema import Source

    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (Path's raises where a parent is closed)
            raise UsageError(f"{path}: no such file or folder")
    return [Source.model_construct(path=path, scope=scope) for path in paths]


def parsed_scope(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    try:
        return None if value is None else parse_scope(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
scope_option = click.option("--scope", callback=parsed_scope, help="A person or project, such as me/shop.")
path_type = click.Path(path_type=Path, readable=False)
