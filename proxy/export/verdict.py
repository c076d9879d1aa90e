"""Whether a session's work was good, for those who train or evaluate on it."""

from collections.abc import Iterable

from proxy.base.records import Detail, Session
from proxy.base.verdict import score
from proxy.store.archive import Archive


def verdict_of(session: Session, details: Iterable[Detail]) -> str | None:
    """The study's verdict on the run. Outside a study, a run with a check is judged alike, and any other has none."""
    run = session.run
    if run is None:
        return None
    if run.verdict or run.check_passed is None:
        return run.verdict
    check_failure = None if run.check_passed else "the check failed"
    verdict, _ = score(run, (detail.failure for detail in details), check_failure=check_failure)
    return verdict


def has_passed(archive: Archive, session: Session) -> bool:
    if verdict_of(session, ()) != "passed":
        return False
    refused = [call for call in archive.calls(session) if call.source == "local"]
    return verdict_of(session, archive.details(refused).values()) == "passed"
