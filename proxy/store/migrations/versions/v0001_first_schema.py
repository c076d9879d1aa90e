"""Sessions, calls and bodies."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _columns(kind: Any, names: str, *, nullable: bool) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names.split()]


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False, unique=True),
        *_columns(sa.String, "named_by tags", nullable=False),
        *_columns(sa.BigInteger, "started_at last_at", nullable=False),
        *_columns(sa.String, "agent agent_version parent run", nullable=True),
    )
    op.create_index("ix_sessions_last_at", "sessions", ["last_at"])

    tokens = "input_tokens cached_tokens cache_write_tokens output_tokens reasoning_tokens"
    op.create_table(
        "calls",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("session_id", sa.String, sa.ForeignKey("sessions.id", ondelete="CASCADE"), nullable=False),
        *_columns(sa.BigInteger, "started_at request_bytes response_bytes", nullable=False),
        *_columns(sa.String, "kind method path purpose client_dialect source outcome", nullable=False),
        *_columns(sa.String, "agent agent_version upstream_dialect upstream requested_model model", nullable=True),
        sa.Column("stream", sa.Boolean, nullable=False),
        sa.Column("status", sa.Integer),
        *_columns(sa.BigInteger, tokens, nullable=True),
        *_columns(sa.Float, "ttfb_ms ttft_ms total_ms", nullable=True),
        *_columns(sa.Integer, "tool_calls plan_calls subagents turns", nullable=False),
        *_columns(sa.String, "preamble thread parent_id handle answer reply_id client owner", nullable=True),
    )
    op.create_index("calls_by_session", "calls", ["session_id", "id"])
    for column in ("thread", "handle", "answer", "reply_id", "owner"):
        filled = sa.text(f"{column} IS NOT NULL")
        op.create_index(f"calls_by_{column}", "calls", [column], sqlite_where=filled, postgresql_where=filled)

    op.create_table(
        "bodies",
        sa.Column("call_id", sa.String, sa.ForeignKey("calls.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("slot", sa.String, primary_key=True),
        *_columns(sa.String, "base_call_id base_slot", nullable=True),
        *_columns(sa.Integer, "head tail", nullable=False),
        sa.Column("checksum", sa.String, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
