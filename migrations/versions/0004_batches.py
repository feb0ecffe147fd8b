"""REM stores edits by the batch, where light stored claims. A message knows the agent that recorded it."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "batches",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("content", postgresql.JSONB(), nullable=False),
        sa.PrimaryKeyConstraint("person", "id"),
    )
    op.create_index("batches_scope", "batches", ["person", "scope"])
    op.add_column("messages", sa.Column("agent", sa.Text(), nullable=True))
    op.add_column("messages", sa.Column("read_by", sa.Text(), nullable=True))
    op.add_column("messages", sa.Column("revised", sa.Boolean(), server_default="false", nullable=False))
    op.create_index("messages_given_id", "messages", ["given_id"])
    op.add_column("files", sa.Column("note", sa.LargeBinary(), nullable=True))
    op.create_table(
        "message_files",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("message_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["person", "message_id"], ["messages.person", "messages.id"]),
        sa.PrimaryKeyConstraint("person", "message_id", "file", "session"),
    )
    op.create_index("message_files_file", "message_files", ["file"])
    op.add_column("memories", sa.Column("by_model", sa.Boolean(), server_default="false", nullable=False))
    op.add_column("memories", sa.Column("shared", sa.Boolean(), server_default="false", nullable=False))
    op.add_column(
        "memories", sa.Column("ignored_in", postgresql.ARRAY(sa.BigInteger()), server_default="{}", nullable=False)
    )
    op.create_index("messages_time", "messages", ["person", "scope", "time"])
    op.create_table(
        "reviews",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("memory_id", sa.Text(), nullable=False),
        sa.Column("ledger_id", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["person", "memory_id"], ["memories.person", "memories.id"]),
        sa.PrimaryKeyConstraint("person", "memory_id"),
    )
    op.add_column("reflections", sa.Column("handover", sa.Text(), server_default="", nullable=False))
    op.add_column("orders", sa.Column("unread", postgresql.ARRAY(sa.Text()), server_default="{}", nullable=False))
    op.add_column("runs", sa.Column("scheduled_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("setbacks", sa.Column("batch_size", sa.Integer(), server_default="1", nullable=False))
    op.add_column("backlog", sa.Column("stage", sa.Text(), server_default="new", nullable=False))
    op.add_column("backlog", sa.Column("again", sa.Boolean(), server_default="false", nullable=False))
    op.add_column("backlog", sa.Column("batch_id", sa.BigInteger(), nullable=True))

    op.drop_constraint("projects_pkey", "projects")
    op.add_column("projects", sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False))
    op.create_primary_key("projects_pkey", "projects", ["person", "id"])
    for name in ("root", "remote", "stamp"):
        op.add_column("projects", sa.Column(name, sa.Text(), server_default="", nullable=False))

    # A waiting claim is not an edit, so REM reads its message again.
    op.execute("UPDATE backlog SET stage = 'waiting' WHERE extracted")
    op.drop_column("backlog", "extracted")
    op.execute(
        "INSERT INTO backlog (person, message_id, scope, stage) "
        "SELECT DISTINCT person, message_id, scope, 'waiting' FROM claims ON CONFLICT DO NOTHING"
    )
    op.drop_table("claims")
    # What kind of edit an item is stood only in its reason.
    op.execute(
        "UPDATE inbox SET edit = edit || jsonb_build_object('is_suspect', reason <> 'MEMORY.md was edited', "
        "'agent', substring(reason FROM '^the agent (.*) suggests it$')) WHERE edit IS NOT NULL"
    )
    op.execute("UPDATE inbox SET edit = edit || '{\"is_suspect\": false}' WHERE edit ->> 'agent' IS NOT NULL")
    op.execute("UPDATE runs SET read = read || jsonb_build_object('item', read -> 'skill') WHERE read ? 'skill'")
    op.execute(
        "UPDATE runs SET read = read || jsonb_build_object('undid', CAST(split_part(reason, ' ', 3) AS bigint)) "
        "WHERE kind = 'undo' AND reason ~ '^undid run [0-9]+$'"
    )
    # These answer prompts that are no longer sent.
    op.execute("DELETE FROM replies")
    op.execute("DELETE FROM setbacks")
    op.rename_table("setbacks", "session_failures")
    op.execute("ALTER INDEX setbacks_pkey RENAME TO session_failures_pkey")
    op.rename_table("surveys", "binary_indexes")
    op.execute("ALTER INDEX surveys_pkey RENAME TO binary_indexes_pkey")
    op.execute("UPDATE scopes SET outlook = NULL")

    # Messages are now embedded after the dream, so a large store may have many passages without a vector.
    op.add_column("binary_indexes", sa.Column("unembedded", sa.Integer(), server_default="0", nullable=False))
    op.drop_index("passages_unembedded")
    for name, columns, condition in (
        ("passages_unembedded", ["person", "scope", "id"], "embedding IS NULL"),
        ("passages_unembedded_memories", ["person"], "embedding IS NULL AND memory_id IS NOT NULL"),
    ):
        op.create_index(name, "passages", columns, postgresql_where=sa.text(condition))

    # The queue now holds what is due on one host too, and lies beside these tables, where a pooler needs no setting.
    op.execute("DROP SCHEMA IF EXISTS dreamd_queue CASCADE")
    op.execute("DELETE FROM ticks WHERE name LIKE '% by workers'")
    op.drop_column("scopes", "due_at")
    op.drop_column("scopes", "attempts")
    op.drop_column("orders", "holder")
