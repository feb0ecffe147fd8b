"""The inbox, removals, affect, replay cases, when memories ended, and each ledger row's effect on sources."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "affects",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("crossed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("person", "scope", "name"),
    )
    op.create_table(
        "cases",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("question", sa.Text(), nullable=False),
        sa.Column("must", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("must_not", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("until", sa.Date(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("memory_ids", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("retired_because", sa.Text(), nullable=True),
        sa.Column("run_id", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("person", "id"),
    )
    op.create_index("cases_scope", "cases", ["person", "scope"])
    op.create_table(
        "erasures",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("person", "digest"),
    )
    op.create_table(
        "focus",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("person", "id"),
    )
    op.create_table(
        "hidden",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("purged", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("person", "scope", "session"),
    )
    op.create_table(
        "inbox",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("changes", postgresql.JSONB(), nullable=False),
        sa.Column("edit", postgresql.JSONB(none_as_null=True), nullable=True),
        sa.Column("skill", postgresql.JSONB(none_as_null=True), nullable=True),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("person", "id"),
    )
    op.create_index("inbox_scope", "inbox", ["person", "scope"])
    op.create_table(
        "last_recalls",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("question", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("memory_id", sa.Text(), nullable=True),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("person", "scope"),
    )
    op.create_table(
        "moods",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("peak", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("person", "scope", "name", "day"),
    )
    op.create_table(
        "renames",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("old", sa.Text(), nullable=False),
        sa.Column("new", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("person", "old"),
    )
    op.create_table(
        "replays",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("case_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("passed", sa.Boolean(), nullable=False),
        sa.Column("passes", sa.Boolean(), nullable=False),
        sa.Column("old", sa.Text(), nullable=False),
        sa.Column("new", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("person", "run_id", "case_id"),
    )
    op.create_table(
        "trials",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("case_id", sa.BigInteger(), nullable=False),
        sa.Column("wording", sa.Text(), nullable=False),
        sa.Column("prompt", sa.Text(), nullable=False),
        sa.Column("reply", sa.Text(), nullable=False),
        sa.Column("passed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("person", "id"),
    )
    op.create_index("trials_run", "trials", ["person", "run_id"])
    op.add_column("claims", sa.Column("intent", sa.Text(), server_default="state", nullable=False))
    op.add_column("ledger", sa.Column("gained", postgresql.ARRAY(sa.BigInteger()), server_default="{}", nullable=False))
    op.add_column("ledger", sa.Column("lost", postgresql.JSONB(), server_default="[]", nullable=False))
    op.add_column("memories", sa.Column("ruled_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("memories", sa.Column("true_until", sa.DateTime(timezone=True), nullable=True))
    op.add_column("memories", sa.Column("corrective", sa.Boolean(), server_default="false", nullable=False))
    op.create_index("memories_status", "memories", ["person", "status"])
    op.create_index("messages_session", "messages", ["person", "scope", "session", "id"])
    op.create_index(
        "messages_speaker",
        "messages",
        ["person", "scope", sa.literal_column("lower(split_part(speaker, ' ', 1))")],
        postgresql_where=sa.text("speaker IS NOT NULL"),
    )
    op.add_column("runs", sa.Column("replay", postgresql.JSONB(), server_default="{}", nullable=False))

    # Format 0001 never dropped a source, so a memory gained each one in the first row that names it.
    op.execute("""
        WITH firsts AS (
            SELECT person, min(id) AS id, CAST(source ->> 'message_id' AS bigint) AS message_id
            FROM ledger, jsonb_array_elements(evidence) AS source
            WHERE operation IN ('add', 'reinforce', 'merge', 'revise')
            GROUP BY person, memory_id, message_id
        )
        UPDATE ledger SET gained = found.ids
        FROM (SELECT person, id, array_agg(message_id) AS ids FROM firsts GROUP BY person, id) AS found
        WHERE (ledger.person, ledger.id) = (found.person, found.id)
    """)
    # What was superseded ended when its successor was said. The ledger must still replay to the table.
    op.execute("""
        UPDATE memories SET true_until = successor.said_at FROM memories successor
        WHERE (successor.person, successor.id) = (memories.person, memories.superseded_by)
    """)
    op.execute("""
        UPDATE ledger SET new = new || jsonb_build_object('true_until', memories.true_until) FROM memories
        WHERE (memories.person, memories.id) = (ledger.person, ledger.memory_id) AND new ->> 'superseded_by' IS NOT NULL
    """)
