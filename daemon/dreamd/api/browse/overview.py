"""Gathers what the head of every page shows, and the daily figures of Health."""

from dataclasses import dataclass
from datetime import date, timedelta

from dreamd.api.client import Client
from dreamd.scopes import person_of
from dreamd.store.affect import latest_moods
from dreamd.store.calls import tokens_by_day
from dreamd.store.inbox import count_waiting_items
from dreamd.store.reviews import count_unreviewed
from dreamd.store.schedule import paused_since
from dreamd.store.scopes import nearest_scopes

_SCOPES_OFFERED = 60


@dataclass(frozen=True)
class Overview:
    scopes: list[str]
    other_people: list[str]
    to_review: int
    paused: bool


def overview(client: Client) -> Overview:
    with client.store.transaction() as connection:
        known = nearest_scopes(connection, client.scope, _SCOPES_OFFERED)
        people = set(map(person_of, known))
        return Overview(
            sorted({client.scope, *known, *people}),
            sorted(people - {person_of(client.scope)}),
            count_waiting_items(connection, client.scope) + count_unreviewed(connection, client.scope),
            bool(paused_since(connection)),
        )


def daily_tokens(client: Client, days: int) -> dict[date, int]:
    """Returns the tokens that the scope and those below it spent on each of the last days."""
    with client.store.transaction() as connection:
        return tokens_by_day(connection, client.scope, client.clock() - timedelta(days=days + 1), client.settings.zone)


def daily_moods(client: Client, days: int) -> dict[str, dict[date, float]]:
    """Returns each mood's daily peak, for so many days up to the last that has one."""
    with client.store.transaction() as connection:
        return latest_moods(connection, client.scope, days)
