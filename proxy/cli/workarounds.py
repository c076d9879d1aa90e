"""The part of `doctor` that shows what was learned of models, and forgets it."""

from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime

from proxy.base.errors import NoStore
from proxy.base.settings import Settings
from proxy.base.wording import counted, some_of
from proxy.relay.upstreams.routing import Upstreams
from proxy.store.database import Database
from proxy.store.workarounds import ModelKey, forget_workarounds, read_workarounds
from shims.errors.workarounds.changes import NativeTools, NothingHelps, Scope
from shims.errors.workarounds.learned import LearnedWorkaround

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
            learned = _of_named_upstreams(database, settings)
    except NoStore:
        return
    for key in sorted(learned):
        latest: dict[str, LearnedWorkaround] = {}
        for each in learned[key]:
            latest.setdefault(_finding(each), each)
        for finding, each in latest.items():
            until = datetime.fromtimestamp(each.expires_at / 1000, UTC)
            said = f". It said: {each.refusal}" if each.refusal else ""
            yield key.upstream, f"{key.model} ({key.situation}) {finding}; kept until {until:%Y-%m-%d %H:%M} UTC{said}"


def forget(settings: Settings) -> str:
    """Forget what `learnt` lists, and say how much that was."""
    try:
        with closing(Database(settings.db)) as database:
            learned = _of_named_upstreams(database, settings)
            forget_workarounds(database, list(learned))
    except NoStore:
        learned = {}
    return f"forgot {counted(sum(map(len, learned.values())), 'workaround')}"


def _of_named_upstreams(database: Database, settings: Settings) -> dict[ModelKey, list[LearnedWorkaround]]:
    names = {upstream.name for upstream in Upstreams(settings).named.values()}
    learned = read_workarounds(database)
    return {key: learned[key] for key in learned if not names or key.upstream in names}


def _finding(learned: LearnedWorkaround) -> str:
    change, whom = learned.changes[0], _FOR_WHOM[learned.scope]
    if isinstance(change, NativeTools | NothingHelps):
        return str(change)
    if learned.is_guess or learned.changes[1:]:
        return f"took a request{whom} once it went without {some_of(learned.changes)}"
    return f"refuses {change}{whom}"
