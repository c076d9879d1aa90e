"""What the proxy did to a call: repairs, trimming and fallback, and the kind of credential that it carried."""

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
