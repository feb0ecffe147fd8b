"""Takes purged text out of every table of a person. Rows stay, so that ids and history hold together."""

from collections.abc import Collection

from sqlalchemy import Table, delete, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.actions.act import Act
from dreamd.actions.traces import Traces
from dreamd.store import ledger, tables
from dreamd.store.backlog import drop_batches
from dreamd.store.cases import Case
from dreamd.store.evidence import BY_HAND
from dreamd.store.inbox import drop_item, load_items
from dreamd.store.records import PURGED, Memory, removed_as
from dreamd.store.tables import among, erasures, inbox, messages
from dreamd.store.texts import reindex_messages, rewrite_texts, row_with
from dreamd.text.clean import counted


def erase(act: Act, purged: Collection[Memory], texts: dict[int, str], traces: Traces) -> None:
    connection, person = act.connection, act.run.person
    traces.memory_ids = {memory.id for memory in purged}
    whole = select(messages.c.text).where(messages.c.person == person, among(messages.c.id, traces.message_ids))
    gone = {*traces.wordings, *(memory.text for memory in purged), *connection.scalars(whole)}
    for memory in purged:
        act.change("purge", memory, "a person purged it", text=PURGED, entities=(), **removed_as("purged", act.now))
    ledger.erase(connection, person, traces.scrub)
    _erase_messages(act, texts)
    for item in load_items(connection, inbox.c.person == person):
        if traces.memory_ids & {*(change.new.id for change in item.changes), item.edit and item.edit.memory_id}:
            drop_item(connection, item)
    _erase_replays(act, traces, gone)
    for table in (inbox, tables.focus, tables.reflections, tables.refusals, tables.runs, tables.cases):
        for row in connection.execute(select(table).where(table.c.person == person)).all():
            stored = row._asdict()
            if (scrubbed := traces.scrub(stored)) == stored:
                continue
            if table is tables.runs:
                update_row(
                    act,
                    table,
                    stored,
                    {
                        "themes": [each for each in scrubbed["themes"] if each["name"] != PURGED],
                        "read": scrubbed["read"],
                    },
                )
            else:
                connection.execute(delete(table).where(*row_with(table, stored)))
    drop_batches(connection, person)
    for table in (tables.replies, tables.surveys):
        connection.execute(delete(table).where(table.c.person == person))
    connection.execute(update(tables.scopes).where(tables.scopes.c.person == person).values(outlook=None))
    if traces.rare_words:
        rewrite_texts(connection, person, traces.without_rare_words)
    act.describe(f"erased {counted(len(purged), 'memory', 'memories')}, and text in {counted(len(texts), 'message')}")


def _erase_replays(act: Act, traces: Traces, gone: Collection[str]) -> None:
    """Their texts are copies of memories and messages, with nothing to tell which, so all go."""
    connection, person, cases = act.connection, act.run.person, tables.cases
    connection.execute(update(tables.replays).where(tables.replays.c.person == person).values(old=PURGED, new=PURGED))
    connection.execute(
        update(tables.trials).where(tables.trials.c.person == person).values(prompt=PURGED, reply=PURGED)
    )
    connection.execute(delete(tables.last_recalls).where(tables.last_recalls.c.person == person))
    tuned = (tables.runs.c.person == person) & (tables.runs.c.kind == "tune")
    connection.execute(update(tables.runs).where(tuned).values(read=tables.runs.c.read.delete_path(["text"])))
    for row in connection.execute(select(cases).where(cases.c.person == person)).all():
        case = Case(**row._asdict())
        # What a user wrote only happens to share a phrase with a message. What dreamd drew is made of it.
        drawn = case.origin != "user" and any(
            (case.must and case.is_answered_by([text])) or case.is_spoilt_by([text]) for text in gone
        )
        if drawn or traces.memory_ids & {*case.memory_ids} or traces.shows(" ".join([*case.must, *case.must_not])):
            connection.execute(delete(cases).where(cases.c.person == person, cases.c.id == case.id))


def _erase_messages(act: Act, texts: dict[int, str]) -> None:
    connection, person = act.connection, act.run.person
    rows = [
        connection.execute(
            update(messages)
            .where(messages.c.person == person, messages.c.id == key)
            .values(text=text)
            .returning(messages)
        ).one()
        for key, text in texts.items()
    ]
    reindex_messages(connection, person, texts.keys())
    note_erasures(act, {row.digest for row in rows if BY_HAND not in row.tags})


def note_erasures(act: Act, digests: Collection[str | None]) -> None:
    if rows := [{"person": act.run.person, "digest": digest, "time": act.now} for digest in digests]:
        act.connection.execute(insert(erasures).on_conflict_do_nothing(), rows)


def update_row(act: Act, table: Table, row: dict[str, object], values: dict[str, object]) -> None:
    if any(row[name] != value for name, value in values.items()):
        act.connection.execute(update(table).where(*row_with(table, row)).values(values))
