"""The part of `doctor` that shows what was learnt from refusals, and forgets it."""

from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime

from proxy.base.errors import NoStore
from proxy.base.settings import Settings
from proxy.base.wording import counted
from proxy.relay.upstreams.routing import Upstreams
from proxy.store.database import Database
from proxy.store.workarounds import Subject, forget_lessons, read_lessons
from shims.errors.workarounds.changes import Scope
from shims.errors.workarounds.lessons import Lesson, scope_of

FORGET_ADVICE = "`doctor --forget` makes shimtap find these out again"

_FOR_WHOM = {
    Scope.MODEL: "",
    Scope.SHAPE: " with certain tools and options",
    Scope.CONVERSATION: " in a conversation",
}


def learnt(settings: Settings) -> Iterator[tuple[str, str]]:
    """An upstream and a sentence, for each thing that is known of those that the settings name, or else of all."""
    try:
        with closing(Database(settings.db)) as database:
            lessons = _of_named_upstreams(database, settings)
    except NoStore:
        return
    for subject in sorted(lessons):
        latest: dict[str, Lesson] = {}
        for lesson in lessons[subject]:
            latest.setdefault(_finding(lesson), lesson)
        for finding, lesson in latest.items():
            until = datetime.fromtimestamp(lesson.expires_at / 1000, UTC)
            about = f"{subject.model} ({subject.situation})"
            yield (
                subject.upstream,
                f"{about} {finding}; kept until {until:%Y-%m-%d %H:%M} UTC. It said: {lesson.refusal}",
            )


def forget(settings: Settings) -> str:
    """Forget what `learnt` lists, and say how much that was."""
    try:
        with closing(Database(settings.db)) as database:
            lessons = _of_named_upstreams(database, settings)
            forget_lessons(database, list(lessons))
    except NoStore:
        lessons = {}
    return f"forgot {counted(sum(map(len, lessons.values())), 'workaround')}"


def _of_named_upstreams(database: Database, settings: Settings) -> dict[Subject, list[Lesson]]:
    names = {upstream.name for upstream in Upstreams(settings).named.values()}
    lessons = read_lessons(database)
    return {subject: lessons[subject] for subject in lessons if not names or subject.upstream in names}


def _finding(lesson: Lesson) -> str:
    if not lesson.proven:
        return "refused something that is still being narrowed down"
    return f"refuses {lesson.workarounds[0].change}{_FOR_WHOM[scope_of(lesson)]}"
