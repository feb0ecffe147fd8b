"""Light: makes new evidence searchable, and notes how the person felt. It calls no chat model."""

from collections.abc import Sequence

from sqlalchemy import Connection

from dreamd.config.schema import Settings
from dreamd.models.embedder import Embedder
from dreamd.recall.vectors import fill_vectors
from dreamd.scopes import person_of
from dreamd.store.affect import BY_A_CORRECTION, frustrate
from dreamd.store.backlog import advance, at_stage
from dreamd.store.database import Store
from dreamd.store.evidence import MessageRow, load_messages, replies_to, turns_before
from dreamd.store.withdrawals import withdraw
from dreamd.text.pasted import own_words
from dreamd.text.requests import objects, off_the_record

_AT_ONCE = 1000


def light(store: Store, embedder: Embedder, settings: Settings, scope: str) -> None:
    while True:
        with store.transaction() as connection:
            ids = at_stage(connection, scope, "new", _AT_ONCE)
            rows = load_messages(connection, scope, advance(connection, scope, ids, "new", "seen"))
            spoken = [row for row in rows if row.origin == "person"]
            for row in spoken:
                if row.time and objects(row.text):
                    frustrate(connection, settings, scope, BY_A_CORRECTION, row.time, row.seen_at)
            _withdraw_what_is_off_the_record(connection, scope, spoken)
        if len(ids) < _AT_ONCE:
            break
    fill_vectors(store, embedder, person_of(scope))


def _withdraw_what_is_off_the_record(connection: Connection, scope: str, spoken: Sequence[MessageRow]) -> None:
    """Withdraws such turns before any model is shown them. The replies go too, since they may repeat them."""
    earlier = turns_before(connection, scope, (row.id for row in spoken), ["person"])
    unwanted: list[MessageRow] = []
    for row in spoken:
        before = earlier.get(row.id)
        which = off_the_record(own_words(row.text))
        if which == "previous" and before:
            unwanted += [before, row]
        elif which == "this" or (before and off_the_record(own_words(before.text)) == "next"):
            unwanted.append(row)
    if unwanted:
        replies = load_messages(connection, scope, {key for row in unwanted for key in replies_to(connection, row)})
        withdraw(connection, [*unwanted, *replies])
