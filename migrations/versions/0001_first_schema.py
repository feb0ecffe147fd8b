"""Evidence, claims, memories, the ledger and the search index."""

import sqlalchemy as sa
from alembic import op
from pgvector.sqlalchemy import VECTOR
from sqlalchemy.dialects import postgresql

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "busy",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("until", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("person", "scope"),
    )
    op.create_table(
        "calls",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("phase", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("usable", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("person", "id"),
    )
    op.create_index("calls_time", "calls", ["person", "time"])
    op.create_table(
        "files",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("path_digest", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("person", "path_digest"),
    )
    op.create_table(
        "leases",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("fence", sa.BigInteger(), nullable=False),
        sa.Column("holder", postgresql.JSONB(none_as_null=True), nullable=True),
        sa.Column("heartbeat", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("person", "scope"),
    )
    op.create_table(
        "memories",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("speaker", sa.Text(), nullable=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("tier", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("worth", sa.Double(), nullable=False),
        sa.Column("explicit", sa.Boolean(), nullable=False),
        sa.Column("said_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("touched_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("superseded_by", sa.Text(), nullable=True),
        sa.Column("related", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("entities", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("person", "id"),
    )
    op.create_index("memories_scope", "memories", ["person", "scope"])
    op.create_table(
        "messages",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("given_id", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=True),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("speaker", sa.Text(), nullable=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("tags", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("person", "id"),
        sa.UniqueConstraint("person", "scope", "digest"),
    )
    op.create_table(
        "projects",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("directory", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("person", "directory"),
    )
    op.create_table(
        "properties",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "reflections",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("evidence", postgresql.JSONB(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("person", "scope", "day"),
    )
    op.create_table(
        "replies",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("reply", postgresql.JSONB(), nullable=False),
        sa.PrimaryKeyConstraint("person", "scope", "digest"),
    )
    op.create_table(
        "runs",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=True),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("read", postgresql.JSONB(), nullable=False),
        sa.Column("themes", postgresql.JSONB(), nullable=False),
        sa.Column("spend", postgresql.JSONB(), nullable=False),
        sa.Column("audit", postgresql.JSONB(), nullable=False),
        sa.PrimaryKeyConstraint("person", "id"),
    )
    op.create_index("runs_scope", "runs", ["person", "scope", "id"])
    op.create_table(
        "scopes",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("attempts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("outlook", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("person", "scope"),
    )
    op.create_table(
        "setbacks",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("person", "scope", "session"),
    )
    op.create_table(
        "ticks",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "writers",
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("last_seen", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("host", "version"),
    )
    op.create_table(
        "backlog",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("message_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("extracted", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["person", "message_id"], ["messages.person", "messages.id"]),
        sa.PrimaryKeyConstraint("person", "message_id"),
    )
    op.create_index("backlog_scope", "backlog", ["person", "scope"])
    op.create_table(
        "claims",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("message_id", sa.BigInteger(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("quote", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("worth", sa.Double(), nullable=False),
        sa.Column("explicit", sa.Boolean(), nullable=False),
        sa.Column("distilled", sa.Boolean(), nullable=False),
        sa.Column("doubt", sa.Text(), nullable=True),
        sa.Column("duplicate_of", sa.BigInteger(), nullable=True),
        sa.Column("embedding", VECTOR(), nullable=True),
        sa.ForeignKeyConstraint(["person", "message_id"], ["messages.person", "messages.id"]),
        sa.PrimaryKeyConstraint("person", "id"),
    )
    op.create_index("claims_scope", "claims", ["person", "scope"])
    op.create_table(
        "ledger",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=True),
        sa.Column("memory_id", sa.Text(), nullable=False),
        sa.Column("operation", sa.Text(), nullable=False),
        sa.Column("old", postgresql.JSONB(none_as_null=True), nullable=True),
        sa.Column("new", postgresql.JSONB(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("evidence", postgresql.JSONB(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["person", "memory_id"], ["memories.person", "memories.id"]),
        sa.ForeignKeyConstraint(["person", "run_id"], ["runs.person", "runs.id"]),
        sa.PrimaryKeyConstraint("person", "id"),
    )
    op.create_index("ledger_memory", "ledger", ["person", "memory_id"])
    op.create_index("ledger_run", "ledger", ["person", "run_id"])
    op.create_table(
        "passages",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("message_id", sa.BigInteger(), nullable=True),
        sa.Column("memory_id", sa.Text(), nullable=True),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("terms", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("embedding", VECTOR(), nullable=True),
        sa.CheckConstraint("(message_id IS NULL) <> (memory_id IS NULL)", name="passages_one_owner"),
        sa.ForeignKeyConstraint(["person", "memory_id"], ["memories.person", "memories.id"]),
        sa.ForeignKeyConstraint(["person", "message_id"], ["messages.person", "messages.id"]),
        sa.PrimaryKeyConstraint("person", "id"),
        sa.UniqueConstraint("person", "memory_id"),
    )
    op.create_index("passages_message", "passages", ["person", "message_id"])
    op.create_index("passages_scope", "passages", ["person", "scope"])
    op.create_index("passages_terms", "passages", ["terms"], postgresql_using="gin")
    op.create_index("passages_unembedded", "passages", ["person", "id"], postgresql_where=sa.text("embedding IS NULL"))
    op.create_table(
        "recalls",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("memory_id", sa.Text(), nullable=False),
        sa.Column("query_digest", sa.Text(), nullable=False),
        sa.Column("relevance", sa.Double(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["person", "memory_id"], ["memories.person", "memories.id"]),
        sa.PrimaryKeyConstraint("person", "id"),
    )
    op.create_index("recalls_memory", "recalls", ["person", "memory_id"])
    op.create_table(
        "refusals",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("operation", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("evidence", postgresql.JSONB(), nullable=False),
        sa.ForeignKeyConstraint(["person", "run_id"], ["runs.person", "runs.id"]),
        sa.PrimaryKeyConstraint("person", "id"),
    )
    op.create_index("refusals_run", "refusals", ["person", "run_id"])
    op.create_table(
        "sources",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("memory_id", sa.Text(), nullable=False),
        sa.Column("message_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("quote", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["person", "memory_id"], ["memories.person", "memories.id"]),
        sa.ForeignKeyConstraint(["person", "message_id"], ["messages.person", "messages.id"]),
        sa.PrimaryKeyConstraint("person", "memory_id", "message_id"),
    )
    op.create_index("sources_message", "sources", ["person", "message_id"])
