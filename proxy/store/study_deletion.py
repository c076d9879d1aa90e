"""Deleting a study. Its sessions go first, so a deletion that was interrupted can be made again."""

from proxy.base.errors import SettingsError
from proxy.base.records import Session
from proxy.base.wording import counted
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.pruning import Rule, prune
from proxy.store.studies import Queue, find_study, sessions_of


def sessions_of_idle_study(archive: Archive, name: str) -> list[Session]:
    """The sessions of a study's trials, and no other with its tag. Raises if it is missing or running."""
    find_study(archive.database, name)
    queue = Queue(archive.database, name)
    queue.free_abandoned()
    trials = queue.trials()
    if running := sum(trial.state == "running" for trial in trials):
        raise SettingsError(f"the study '{name}' has {counted(running, 'run')} under way; stop it first")
    return list(sessions_of(archive, trials).values())


def delete_study(archive: Archive, name: str, sessions: list[Session]) -> None:
    if sessions:
        prune(archive, Rule(sessions))
    with archive.database.explained(), archive.database.writing() as connection:
        connection.execute(tables.studies.delete().where(tables.studies.c.name == name))  # and so its trials
