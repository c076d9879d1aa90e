"""Change a recorded session's name or tags. Trials, replays and `whatif` refer to it by name, and go along."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, select

from proxy.base.asked_again import NAME_TAG, SIDE_TAG, was_asked_again
from proxy.base.errors import NotFound, ShimtapError
from proxy.base.records import Session, now_ms
from proxy.store import tables
from proxy.store.archive import Archive
from proxy.store.rows import session_name, session_of
from proxy.store.selection import Selection
from shims.jsonio import dumps_text

_OWN_TAGS = ("study", "unscored", NAME_TAG, SIDE_TAG)  # reports find their sessions by these
_QUIET_MINUTES = 10  # after which a run with no end is taken to have been killed

_sessions, _trials = tables.sessions.c, tables.trials.c


def rename(archive: Archive, session: Session, name: str) -> None:
    if name == session.name:
        return
    if not name.strip() or name == "last" or name != session_name(name) or not name.isprintable():
        raise ShimtapError("a session's name must be 1 to 200 printable characters, and cannot be 'last'")
    _check_has_ended(archive, session)
    sides = Selection(tags=[f"{NAME_TAG}={session.name}"]).sessions(archive)
    with archive.database.in_turn() as connection:
        if connection.scalar(select(_sessions.id).where(_sessions.name == name)):
            raise ShimtapError(f"there is a session '{name}' already")
        if study := connection.scalar(select(_trials.study).where(_trials.session == name)):
            raise ShimtapError(f"the study '{study}' still lists a pruned session '{name}'; choose another name")
        connection.execute(
            tables.sessions.update().where(_sessions.id == session.id).values(name=name, named_by="user")
        )
        connection.execute(tables.sessions.update().where(_sessions.parent == session.name).values(parent=name))
        connection.execute(tables.trials.update().where(_trials.session == session.name).values(session=name))
        for side in sides:
            if was_asked_again(side.tags):
                _change_tags(connection, side, {NAME_TAG: name}, ())


def retag(archive: Archive, session: Session, added: Mapping[str, str], removed: Collection[str]) -> dict[str, str]:
    """Returns the tags that it has then."""
    for key in removed:
        if key not in session.tags:
            raise NotFound(f"'{session.name}' has no tag '{key}'")
    for key in _OWN_TAGS:
        if key in added or key in removed:
            raise ShimtapError(f"the tag '{key}' cannot be set or removed, since reports find their sessions by it")
    with archive.database.in_turn() as connection:
        return _change_tags(connection, session, added, removed)


def _change_tags(
    connection: Connection, session: Session, added: Mapping[str, str], removed: Collection[str]
) -> dict[str, str]:
    """Change the tags in the row as it is now, so that two commands at once lose no tag."""
    row = connection.execute(select(tables.sessions).where(_sessions.id == session.id).with_for_update()).first()
    if row is None:
        raise NotFound(f"'{session.name}' has just been pruned")
    tags = {key: value for key, value in session_of(row._mapping).tags.items() if key not in removed} | dict(added)
    connection.execute(tables.sessions.update().where(_sessions.id == session.id).values(tags=dumps_text(tags)))
    return tags


def _check_has_ended(archive: Archive, session: Session) -> None:
    """Calls find their session by its name, so the rest of them would go to a new one."""
    unfinished = archive.find_calls(tables.calls.c.session_id == session.id, tables.calls.c.owner.is_not(None))
    if any(call.outcome == "pending" for call in unfinished):
        raise ShimtapError(f"'{session.name}' has a call in flight; rename it once it has ended")
    has_no_end = session.run is not None and session.run.wall_ms is None
    if has_no_end and now_ms() - session.last_at < _QUIET_MINUTES * 60_000:
        raise ShimtapError(
            f"the run of '{session.name}' has not ended; rename it once it has, "
            f"or if it was killed, {_QUIET_MINUTES} minutes after its last call"
        )
