"""Turns the global options into settings and a client, and defines the options that commands share."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dreamd.config.home import locate
from dreamd.errors import UsageError
from dreamd.scopes import parse_scope

# `dreamd context` must answer sooner than these can be imported, so each function takes what it needs.
if TYPE_CHECKING:
    from dreamd.api import Client
    from dreamd.api.admin import Admin
    from dreamd.config.schema import Settings, Source
    from dreamd.store.database import Store


class Invocation:
    def __init__(
        self, home: Path | None, config: Path | None, now: datetime | None, *, config_given: bool = False
    ) -> None:
        self.home, self.config_path = locate(home, config)
        self.config_given, self.given_now = config_given, now

    def anew(self) -> "Invocation":
        """Returns one with the same options, which reads the settings and the clock again."""
        return Invocation(self.home.path, self.config_path, self.given_now, config_given=self.config_given)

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
        from dreamd.store.migrate import register_writer

        with open_store(self.settings.database, self.home) as store:
            if writes:
                with store.transaction() as connection:
                    register_writer(connection, self.now)
            yield store

    @contextmanager
    def admin(self, *, writes: bool = False) -> Iterator["Admin"]:
        from dreamd.api.admin import Admin
        from dreamd.app import App

        with self.open_store(writes=writes) as store:
            yield Admin(App(store, self.settings, self.home, self.now))

    @contextmanager
    def client(self, scope: str | None, *, writes: bool = False, warn_if_empty: bool = False) -> Iterator["Client"]:
        """Yields a client for the scope given, or else for the working directory's project."""
        from dreamd.cli.output import empty_scope_warning

        with self.admin(writes=writes) as admin:
            client = admin.client().within(scope) if scope else admin.client().within_project()
            if warn_if_empty and (warning := empty_scope_warning(client.scope, admin.scopes())):
                click.echo(warning, err=True)
            yield client

    @contextmanager
    def store_client(self, scope: str | None, *, writes: bool = False) -> Iterator["Client"]:
        """Yields a client for the scope given, or else one that looks in the whole store."""
        with self.admin(writes=writes) as admin:
            client = admin.client(whole_store=True)
            yield client.within(scope) if scope else client


def given_sources(paths: Sequence[Path], scope: str | None) -> list["Source"]:
    from dreamd.config.schema import Source

    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises where a parent is closed.)
            raise UsageError(f"{path}: no such file or folder")
    return [Source.model_construct(path=path, scope=scope) for path in paths]


def parsed_scope(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    try:
        return None if value is None else parse_scope(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


class Time(click.ParamType[datetime]):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        try:
            time = datetime.fromisoformat(str(value).upper())
        except ValueError:
            self.fail(f"{value!r} is not an ISO 8601 time such as 2026-03-02T12:00:00Z", param, ctx)
        if not 1970 < time.year <= 2999:
            self.fail("the year must be between 1971 and 2999", param, ctx)
        return time


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
scope_option = click.option("--scope", callback=parsed_scope, help="A person or project, such as me/shop.")
path_type = click.Path(path_type=Path, readable=False)
number_type = click.IntRange(1, 10**18)


def command(
    name: str | None = None, *, scope: bool = True, json: bool = True
) -> Callable[[Callable[..., None]], click.Command]:
    """Makes a command with --scope and --json. Its function is given the Invocation, and `scope` and `as_json`."""

    def decorate(function: Callable[..., None]) -> click.Command:
        made = click.command(name)(click.pass_obj(function))
        made = scope_option(made) if scope else made
        return json_option(made) if json else made

    return decorate
