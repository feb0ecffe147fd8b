"""Defines the schema. Every key starts with the person, so that a store can be sharded."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray
from pgvector.sqlalchemy import VECTOR
from pydantic_core import to_json
from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    ColumnElement,
    Date,
    DateTime,
    Dialect,
    Double,
    ForeignKeyConstraint,
    FromClause,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    any_,
    cast,
    column,
    func,
    literal,
    literal_column,
    select,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSON, JSONB, Insert, insert

from dreamd.scopes import lineage, person_of
from dreamd.store.records import Reach


class Vector(VECTOR):
    cache_ok = True

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], str | None]:
        return lambda vector: None if vector is None else as_text(vector)

    def column_expression(self, colexpr: ColumnElement[Any]) -> ColumnElement[Any]:
        return func.vector_send(colexpr, type_=self)

    def result_processor(self, dialect: Dialect, coltype: Any) -> Callable[[bytes | None], NDArray[np.float32] | None]:
        # After a header of four bytes, the numbers in network order.
        return lambda sent: None if sent is None else np.frombuffer(sent, ">f4", offset=4).astype(np.float32)


def as_text(vector: NDArray[np.float32]) -> str:
    return to_json(vector.tolist()).decode()


metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_N_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
    }
)
Time = DateTime(timezone=True)


def _table(name: str, *parts: Any) -> Table:
    return Table(name, metadata, Column("person", Text, primary_key=True), *parts)


def _required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _serial() -> Column[int]:
    return Column("id", BigInteger, Identity(), primary_key=True)


def _refers(column: str, table: str) -> ForeignKeyConstraint:
    return ForeignKeyConstraint(["person", column], [f"{table}.person", f"{table}.id"])


# What holds for the whole store, such as its embedding model.
properties = Table("properties", metadata, Column("name", Text, primary_key=True), _required("value"))

# Every host and version that has written to the store.
writers = Table(
    "writers",
    metadata,
    Column("host", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    _required("last_seen", Time),
)

# When the service last queued each scheduled phase, and what went wrong then. See store/schedule.py.
ticks = Table(
    "ticks", metadata, Column("name", Text, primary_key=True), _required("time", Time), Column("problem", Text)
)

scopes = _table(
    "scopes",
    Column("scope", Text, primary_key=True),
    # What REM expects of the next dream.
    Column("outlook", Text),
)

leases = _table(
    "leases",
    Column("scope", Text, primary_key=True),
    _required("fence", BigInteger),
    Column("holder", JSONB(none_as_null=True)),
    _required("heartbeat", Time),
)

busy = _table("busy", Column("scope", Text, primary_key=True), _required("until", Time))

# Each checkout or plain folder that was worked in, and its scope. One directory may have held several in turn.
projects = _table(
    "projects",
    _serial(),
    _required("directory"),
    _required("scope"),
    *(Column(name, Text, nullable=False, server_default="") for name in ("root", "remote", "stamp")),
)

# Files already read, so that an unchanged one is not opened again.
files = _table(
    "files",
    Column("path_digest", Text, primary_key=True),
    _required("fingerprint"),
    # The path of an agent's note, so that its deletion is noticed.
    Column("note", LargeBinary),
)

# Scopes that were renamed, so that transcripts which still name the old one go to the new.
renames = _table("renames", Column("old", Text, primary_key=True), _required("new"))

# Evidence. No row is deleted. Only a purge, or a new reading of its file, changes one.
messages = _table(
    "messages",
    _serial(),
    _required("scope"),
    _required("digest"),
    _required("session"),
    _required("given_id"),
    Column("time", Time),
    _required("seen_at", Time),
    _required("role"),
    _required("origin"),
    Column("speaker", Text),
    _required("kind"),
    _required("tags", ARRAY(Text)),
    _required("text"),
    # The program that recorded it, if it is one that can also be the chat model.
    Column("agent", Text),
    # The version of dreamd that last read it, and whether a reading has changed or withdrawn it.
    Column("read_by", Text),
    Column("revised", Boolean, nullable=False, server_default="false"),
    Index("messages_given_id", "given_id"),
    UniqueConstraint("person", "scope", "digest"),
    Index("messages_session", "person", "scope", "session", "id"),
    Index("messages_time", "person", "scope", "time"),
)
first_name = func.lower(func.split_part(messages.c.speaker, literal_column("' '"), literal_column("1")))
Index(
    "messages_speaker",
    messages.c.person,
    messages.c.scope,
    first_name,
    postgresql_where=messages.c.speaker.is_not(None),
)

# The files and sessions that hold each message. A fork holds its original's too.
message_files = _table(
    "message_files",
    Column("message_id", BigInteger, primary_key=True, autoincrement=False),
    Column("file", Text, primary_key=True),
    Column("session", Text, primary_key=True),
    _refers("message_id", "messages"),
    Index("message_files_file", "file"),
)

# Sessions that a person had forgotten. Their messages are neither searched nor dreamed about.
hidden = _table(
    "hidden",
    Column("scope", Text, primary_key=True),
    Column("session", Text, primary_key=True),
    _required("purged", Boolean),
)

# Digests of purged messages and statements, by which intake knows them again.
erasures = _table("erasures", Column("digest", Text, primary_key=True), _required("time", Time))

# Messages that no published dream has covered.
backlog = _table(
    "backlog",
    Column("message_id", BigInteger, primary_key=True, autoincrement=False),
    _required("scope"),
    # It goes from "new" to "seen" by light, "waiting" once its requests are carried out, and "committed" by a dream.
    Column("stage", Text, nullable=False, server_default="new"),
    # A person has asked for it to be dreamed anew.
    Column("again", Boolean, nullable=False, server_default="false"),
    # The batch in which a chat model has read it.
    Column("batch_id", BigInteger),
    _refers("message_id", "messages"),
    Index("backlog_scope", "person", "scope"),
)

# What a chat model made of each batch of sessions, until a dream commits it. See store/batches.py.
batches = _table(
    "batches", _serial(), _required("scope"), _required("content", JSONB), Index("batches_scope", "person", "scope")
)

# Each call to the chat model, booked before it is made.
calls = _table(
    "calls",
    _serial(),
    _required("scope"),
    _required("phase"),
    _required("time", Time),
    _required("tokens", Integer),
    _required("seconds", Double),
    _required("usable", Boolean),
    Index("calls_time", "person", "time"),
)

# Paid replies, kept until a dream over the scope has committed, so that one after a dry run or a kill is free.
replies = _table(
    "replies",
    Column("scope", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    _required("reply", JSONB),
)

# Sessions on which the chat model has failed.
session_failures = _table(
    "session_failures",
    Column("scope", Text, primary_key=True),
    Column("session", Text, primary_key=True),
    # How often it has failed alone while the model worked on others.
    _required("tries", Integer),
    _required("reason"),
    # The most sessions that its next batch may hold.
    Column("batch_size", Integer, nullable=False, server_default="1"),
)

reflections = _table(
    "reflections",
    Column("scope", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    _required("text"),
    _required("evidence", JSONB),
    _required("run_id", BigInteger),
    Column("handover", Text, nullable=False, server_default=""),
)

runs = _table(
    "runs",
    _serial(),
    _required("scope"),
    _required("kind"),
    _required("outcome"),
    _required("reason"),
    _required("mode"),
    _required("started_at", Time),
    Column("seconds", Double),
    _required("host"),
    _required("version"),
    _required("read", JSONB),
    _required("themes", JSONB),
    _required("spend", JSONB),
    _required("audit", JSONB),
    Column("replay", JSONB, nullable=False, server_default="{}"),
    Column("phases", JSONB, nullable=False, server_default="{}"),
    Column("scheduled_at", Time),
    Index("runs_scope", "person", "scope", "id"),
)

# Proposals that the skeptic refused. Those that it passed are in the ledger.
refusals = _table(
    "refusals",
    _serial(),
    _required("run_id", BigInteger),
    _required("operation"),
    _required("text"),
    _required("reason"),
    _required("evidence", JSONB),
    _refers("run_id", "runs"),
    Index("refusals_run", "person", "run_id"),
)

memories = _table(
    "memories",
    Column("id", Text, primary_key=True),
    _required("scope"),
    _required("text"),
    Column("speaker", Text),
    _required("kind"),
    _required("tier"),
    _required("status"),
    _required("worth", Double),
    _required("explicit", Boolean),
    _required("said_at", Time),
    _required("touched_at", Time),
    Column("superseded_by", Text),
    _required("related", ARRAY(Text)),
    _required("entities", ARRAY(Text)),
    _required("version", Integer),
    Column("ruled_at", Time),
    Column("true_until", Time),
    Column("corrective", Boolean, nullable=False, server_default="false"),
    Column("by_model", Boolean, nullable=False, server_default="false"),
    Column("shared", Boolean, nullable=False, server_default="false"),
    Column("ignored_in", ARRAY(BigInteger), nullable=False, server_default="{}"),
    Index("memories_scope", "person", "scope"),
    Index("memories_status", "person", "status"),
)

# What waits for a person's decision. Rejected items stay, so that they are not proposed again, and so do
# applied skills, which are published from here.
inbox = _table(
    "inbox",
    _serial(),
    _required("scope"),
    Column("run_id", BigInteger),
    _required("status"),
    _required("reason"),
    _required("changes", JSONB),
    Column("edit", JSONB(none_as_null=True)),
    Column("skill", JSONB(none_as_null=True)),
    _required("time", Time),
    Index("inbox_scope", "person", "scope"),
)

affects = _table(
    "affects",
    Column("scope", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    _required("value", Double),
    _required("time", Time),
    # It has crossed its threshold since the last REM.
    _required("crossed", Boolean),
)

# Each day's highest value of each affect.
moods = _table(
    "moods",
    Column("scope", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    _required("peak", Double),
)

focus = _table("focus", _serial(), _required("scope"), _required("text"), _required("time", Time))

ledger = _table(
    "ledger",
    _serial(),
    Column("run_id", BigInteger),
    _required("memory_id"),
    _required("operation"),
    Column("old", JSONB(none_as_null=True)),
    _required("new", JSONB),
    _required("reason"),
    _required("evidence", JSONB),
    _required("actor"),
    _required("version"),
    _required("time", Time),
    # The messages that the memory began to cite, and the sources that it ceased to.
    Column("gained", ARRAY(BigInteger), nullable=False, server_default="{}"),
    Column("lost", JSONB, nullable=False, server_default="[]"),
    _refers("run_id", "runs"),
    _refers("memory_id", "memories"),
    Index("ledger_run", "person", "run_id"),
    Index("ledger_memory", "person", "memory_id"),
)

sources = _table(
    "sources",
    Column("memory_id", Text, primary_key=True),
    Column("message_id", BigInteger, primary_key=True, autoincrement=False),
    _required("quote"),
    _refers("memory_id", "memories"),
    _refers("message_id", "messages"),
    Index("sources_message", "person", "message_id"),
)

# The search index: a row for each memory, and one or more for each message that recall may return.
passages = _table(
    "passages",
    _serial(),
    _required("scope"),
    Column("message_id", BigInteger),
    Column("memory_id", Text),
    _required("text"),
    _required("terms", ARRAY(Text)),
    Column("embedding", Vector()),
    _refers("message_id", "messages"),
    _refers("memory_id", "memories"),
    CheckConstraint("(message_id IS NULL) <> (memory_id IS NULL)", name="passages_one_owner"),
    UniqueConstraint("person", "memory_id"),
    Index("passages_scope_id", "person", "scope", "id"),
    Index("passages_message", "person", "message_id"),
    Index("passages_terms", "terms", postgresql_using="gin"),
)
is_unembedded = passages.c.embedding.is_(None)
Index("passages_unembedded", passages.c.person, passages.c.scope, passages.c.id, postgresql_where=is_unembedded)
# Every dream and act looks for these, and must not read through the messages that wait.
Index(
    "passages_unembedded_memories",
    passages.c.person,
    postgresql_where=is_unembedded & passages.c.memory_id.is_not(None),
)

# See binary_index.py. It is made from the passages, so no export holds it.
binary_indexes = _table(
    "binary_indexes",
    Column("scope", Text, primary_key=True),
    _required("version"),
    _required("through", BigInteger),
    *(_required(name, LargeBinary) for name in ("ids", "times", "bits", "centre")),
    _required("counted", Integer),
    _required("mean_length", Double),
    _required("common", JSONB),
    Column("unembedded", Integer, nullable=False, server_default="0"),
)

# The memories that a person has looked at and kept, each with the last ledger row that there was then.
reviews = _table(
    "reviews",
    Column("memory_id", Text, primary_key=True),
    _required("ledger_id", BigInteger),
    _refers("memory_id", "memories"),
)

# Uses of a memory by a person or an agent. A dream's own reads are never here.
recalls = _table(
    "recalls",
    _serial(),
    _required("memory_id"),
    _required("query_digest"),
    _required("relevance", Double),
    _required("time", Time),
    _refers("memory_id", "memories"),
    Index("recalls_memory", "person", "memory_id"),
)

# Each scope's latest recall and its first result, in case a thumb follows.
last_recalls = _table(
    "last_recalls",
    Column("scope", Text, primary_key=True),
    _required("question"),
    _required("text"),
    Column("memory_id", Text),
    _required("time", Time),
)

cases = _table(
    "cases",
    _serial(),
    _required("scope"),
    _required("origin"),
    _required("question"),
    _required("must", ARRAY(Text)),
    _required("must_not", ARRAY(Text)),
    Column("until", Date),
    _required("created_at", Time),
    _required("memory_ids", ARRAY(Text)),
    Column("retired_because", Text),
    Column("run_id", BigInteger),
    Index("cases_scope", "person", "scope"),
)

# How each case fared before and after each dream.
replays = _table(
    "replays",
    Column("run_id", BigInteger, primary_key=True, autoincrement=False),
    Column("case_id", BigInteger, primary_key=True, autoincrement=False),
    _required("passed", Boolean),
    _required("passes", Boolean),
    _required("old"),
    _required("new"),
)

# The transcripts of experiments on a rule's wording.
trials = _table(
    "trials",
    _serial(),
    _required("run_id", BigInteger),
    _required("case_id", BigInteger),
    _required("wording"),
    _required("prompt"),
    _required("reply"),
    _required("passed", Boolean),
    Index("trials_run", "person", "run_id"),
)

tokens = _table(
    "tokens",
    Column("name", Text, primary_key=True),
    _required("digest"),
    _required("agent", Boolean),
    _required("created_at", Time),
    Index("tokens_digest", "digest"),
)

# Dreams that were asked for over HTTP.
orders = _table(
    "orders",
    _serial(),
    _required("scope"),
    _required("placed_at", Time),
    Column("taken_at", Time),
    _required("ended", Boolean),
    Column("problem", Text),
    _required("run_ids", ARRAY(BigInteger)),
    Column("unread", ARRAY(Text), nullable=False, server_default="{}"),
)
Index("orders_open", orders.c.id, postgresql_where=text("NOT ended"))

is_lasting = (memories.c.status == "current") & (memories.c.tier != "episodic")
said_at = func.coalesce(messages.c.time, messages.c.seen_at)
# For idleness: a wrong clock must not keep a session active until some day in the future.
active_at = func.least(messages.c.time, messages.c.seen_at)


def in_scope(table: FromClause, scope: str) -> ColumnElement[bool]:
    return (table.c.person == person_of(scope)) & (table.c.scope == scope)


def seen_from(table: Table, scope: str) -> ColumnElement[bool]:
    return (table.c.person == person_of(scope)) & table.c.scope.in_(lineage(scope))


def at_or_below(table: Table, scope: str) -> ColumnElement[bool]:
    below = table.c.scope.startswith(f"{scope}/", autoescape=True)
    return (table.c.person == person_of(scope)) & ((table.c.scope == scope) | below)


def within_reach(table: Table, scope: str) -> ColumnElement[bool]:
    """Matches the scope, its ancestors and those below it, but never a sibling. Ids are looked up there."""
    return seen_from(table, scope) | at_or_below(table, scope)


def within(table: Table, scope: str, reach: Reach) -> ColumnElement[bool]:
    if reach == "person":
        return table.c.person == person_of(scope)
    return {"own": in_scope, "seen": seen_from, "below": at_or_below, "line": within_reach}[reach](table, scope)


def local_time(time: ColumnElement[Any], zone: ZoneInfo, now: datetime) -> ColumnElement[Any]:
    """Converts a time to the zone. A copied /etc/localtime has no name for Postgres, so its present offset must do."""
    is_named = zone.key not in (None, "local", "localtime")
    return func.timezone(zone.key if is_named else now.astimezone(zone).utcoffset(), time)


def among(column: Column[Any], values: Iterable[Any]) -> ColumnElement[bool]:
    """Builds an IN for any number of values, though a statement takes at most 65,535 parameters."""
    return column == any_(literal(list(values), ARRAY(column.type)))


def insert_many(table: Table, rows: Sequence[Mapping[str, object]]) -> Insert:
    """Builds an INSERT of one or more rows, in their order. As one JSON value they cost far less than as parameters."""
    columns = [column(name, table.c[name].type) for name in rows[0]]
    records = func.json_to_recordset(cast(literal(to_json(rows).decode()), JSON))
    given = records.table_valued(*columns).render_derived(with_types=True)
    return insert(table).from_select(list(rows[0]), select(given))
