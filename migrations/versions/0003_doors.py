"""Tokens, dreams on order, surveys, and the time and cost of each phase."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "orders",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("placed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("taken_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("holder", postgresql.JSONB(none_as_null=True), nullable=True),
        sa.Column("ended", sa.Boolean(), nullable=False),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("run_ids", postgresql.ARRAY(sa.BigInteger()), nullable=False),
        sa.PrimaryKeyConstraint("person", "id"),
    )
    op.create_index("orders_open", "orders", ["id"], postgresql_where=sa.text("NOT ended"))
    op.create_table(
        "surveys",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("through", sa.BigInteger(), nullable=False),
        sa.Column("ids", sa.LargeBinary(), nullable=False),
        sa.Column("times", sa.LargeBinary(), nullable=False),
        sa.Column("bits", sa.LargeBinary(), nullable=False),
        sa.Column("centre", sa.LargeBinary(), nullable=False),
        sa.Column("counted", sa.Integer(), nullable=False),
        sa.Column("mean_length", sa.Double(), nullable=False),
        sa.Column("common", postgresql.JSONB(), nullable=False),
        sa.PrimaryKeyConstraint("person", "scope"),
    )
    op.create_table(
        "tokens",
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("agent", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("person", "name"),
    )
    op.create_index("tokens_digest", "tokens", ["digest"])
    op.drop_index(op.f("passages_scope"), table_name="passages")
    op.create_index("passages_scope_id", "passages", ["person", "scope", "id"])
    op.add_column("runs", sa.Column("phases", postgresql.JSONB(), server_default="{}", nullable=False))

    # The bits do not compress, and trying costs time.
    for column in ("ids", "times", "bits"):
        op.execute(f"ALTER TABLE surveys ALTER COLUMN {column} SET STORAGE EXTERNAL")
