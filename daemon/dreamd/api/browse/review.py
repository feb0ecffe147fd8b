"""Gathers the morning's review: what waits in the inbox, what was replaced, and what is new."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from dreamd.actions.inbox import read_inbox
from dreamd.api.browse.changes import TextChange, proposed_changes
from dreamd.api.browse.quotes import agent_turns_before, quotes_of
from dreamd.api.client import Client
from dreamd.app import App
from dreamd.store.database import Connection
from dreamd.store.inbox import Item, count_waiting_items
from dreamd.store.memories import replaced_by
from dreamd.store.records import Memory
from dreamd.store.reviews import count_unreviewed, unreviewed_page, words_when_kept


@dataclass(frozen=True)
class Row:
    id: str
    """It is a memory's id, or the number of an item of the inbox."""
    group: Literal["waiting", "replaced", "new"]
    scope: str
    reason: str
    changes: list[TextChange]
    line: str | None
    """These are the words that can be reworded, moved or shared. An item may bring none."""


@dataclass(frozen=True)
class Review:
    rows: list[Row]
    total: int
    asked: dict[int, str]
    """This holds the agent's turn before each row's first quote, by the quote's message."""


def review(client: Client, *, offset: int, limit: int) -> Review:
    """Returns one page of the review, which covers the scope, its ancestors and the scopes below it."""
    app = App(client.store, client.settings, client.home, client.clock())
    items = read_inbox(app, client.scope, offset=offset, limit=limit)
    with client.store.transaction() as connection:
        waiting = count_waiting_items(connection, client.scope)
        memories = unreviewed_page(connection, client.scope, offset=max(0, offset - waiting), limit=limit - len(items))
        earlier = _earlier_words(connection, client.scope, memories)
        total = waiting + count_unreviewed(connection, client.scope)
    rows = [*map(_item_row, items), *(_memory_row(memory, earlier.get(memory.id)) for memory in memories)]
    quotes = [quote for row in rows for change in row.changes for quote in change.evidence[:1]]
    return Review(rows, total, agent_turns_before(client, quotes))


def _earlier_words(connection: Connection, scope: str, memories: Sequence[Memory]) -> dict[str, str]:
    """Returns what each memory said when the person last kept it, or else what it replaced."""
    texts = {memory.id: memory.text for memory in memories}
    replaced = {each.superseded_by or "": each.text for each in replaced_by(connection, scope, texts)}
    earlier = replaced | words_when_kept(connection, scope, texts)
    return {key: text for key, text in earlier.items() if text != texts[key]}


def _item_row(item: Item) -> Row:
    line = next((change.new.statement for change in item.changes if change.old is None), None)
    return Row(str(item.id), "waiting", item.scope, item.reason, proposed_changes(item), line)


def _memory_row(memory: Memory, earlier: str | None) -> Row:
    change = TextChange("added", memory.id, earlier, memory.text, memory.kind, "", quotes_of(memory.sources))
    return Row(memory.id, "replaced" if earlier else "new", memory.scope, "", [change], memory.statement)
