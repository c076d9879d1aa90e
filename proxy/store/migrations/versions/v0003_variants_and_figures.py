"""A variant and flags for each trial of a study, what a call was billed, and figures that reports keep."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _add_variants_and_flags()
    _give_sessions_a_variant()
    _give_sessions_their_verdicts()
    _add_figures()
    _add_bills()


def _add_variants_and_flags() -> None:
    """The variant joins the primary key, which SQLite can change only by copying the table."""
    op.add_column("trials", sa.Column("variant", sa.String, nullable=False, server_default=""))
    op.add_column("trials", sa.Column("flags", sa.String, nullable=False, server_default="[]"))
    with op.batch_alter_table("trials", naming_convention={"pk": "%(table_name)s_pkey"}) as trials:
        trials.drop_constraint("trials_pkey", type_="primary")
        trials.create_primary_key("trials_pkey", ["study", "task", "agent", "model", "variant", "repeat", "attempt"])


def _give_sessions_a_variant() -> None:
    op.add_column("sessions", sa.Column("variant", sa.String))


def _give_sessions_their_verdicts() -> None:
    """Only its trial knew how a study's run had ended. A run's JSON is extended as text, so all else in it stays."""
    connection = op.get_bind()
    ended = sa.text("SELECT session, state FROM trials WHERE state NOT IN ('waiting', 'running')")
    extend = sa.text(
        "UPDATE sessions SET run = substr(run, 1, length(run) - 1) || :ending WHERE name = :name AND run LIKE '{%}'"
    )
    rows = [{"name": name, "ending": f',"verdict":{json.dumps(state)}}}'} for name, state in connection.execute(ended)]
    if rows:
        connection.execute(extend, rows)


def _add_figures() -> None:
    """The table starts empty, and each report fills in what it needs."""
    op.create_table(
        "figures",
        sa.Column("session_id", sa.String, sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("kind", sa.String, primary_key=True),
        sa.Column("stamp", sa.String, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )


def _add_bills() -> None:
    op.add_column("calls", sa.Column("billed_cost", sa.Float))
    op.add_column("calls", sa.Column("tier", sa.String))
