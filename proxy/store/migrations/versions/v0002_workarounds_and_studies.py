"""More about each call, bytes that its two legs share, learned workarounds, and studies."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # With defaults, no row is rewritten, and an older instance that is still serving can go on inserting.
    op.add_column("calls", sa.Column("repairs", sa.Integer, nullable=False, server_default="0"))
    op.add_column("calls", sa.Column("trimmed", sa.Integer, nullable=False, server_default="0"))
    op.add_column("calls", sa.Column("fallback", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("calls", sa.Column("login", sa.String))
    op.add_column("calls", sa.Column("cache_write_1h_tokens", sa.BigInteger))
    op.add_column("bodies", sa.Column("twin_start", sa.Integer))
    op.add_column("bodies", sa.Column("twin_end", sa.Integer))

    op.create_table(
        "workarounds",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("upstream", "model", "situation")),
        sa.Column("learnt", sa.String, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("learnt_at", "expires_at")),
    )
    op.create_table(
        "studies",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("started_at", sa.BigInteger, nullable=False),
        sa.Column("terms", sa.String, nullable=False),
    )
    op.create_table(
        "trials",
        sa.Column("study", sa.String, sa.ForeignKey("studies.name", ondelete="CASCADE"), primary_key=True),
        *(sa.Column(name, sa.String, primary_key=True) for name in ("task", "agent", "model")),
        *(sa.Column(name, sa.Integer, primary_key=True) for name in ("repeat", "attempt")),
        *(sa.Column(name, sa.String, nullable=False) for name in ("state", "reason")),
        *(sa.Column(name, sa.String) for name in ("session", "owner", "version")),
        *(sa.Column(name, sa.BigInteger) for name in ("seen_at", "install_bytes")),
    )
