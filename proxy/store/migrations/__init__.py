"""Alembic migrations, the same for SQLite and PostgreSQL. Each change of format is a numbered file in `versions`."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection


def config() -> Config:
    settings = Config()
    settings.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return settings


def upgrade(connection: Connection, version_table: str, revision: str = "head") -> None:
    """Run what is missing, inside the caller's transaction."""
    settings = config()
    settings.attributes.update(connection=connection, version_table=version_table)
    command.upgrade(settings, revision)
