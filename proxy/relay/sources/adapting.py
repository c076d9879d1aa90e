"""Learn from an upstream's refusals, since any list of which model takes which field goes stale.

This sends each attempt, and keeps the lessons of the one that is accepted.
"""

import logging
from dataclasses import replace
from functools import lru_cache, partial

import msgspec
from cachetools import LRUCache, TTLCache

from proxy.base.call_errors import ErrorResponse
from proxy.base.records import now_ms
from proxy.base.terminal import one_line
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.lesson_book import LessonBook
from proxy.relay.sources.source import Source, SourceResponse
from proxy.store.workarounds import Subject
from shims.errors.failures import as_overflow
from shims.errors.overflow import only_size_is_left
from shims.errors.workarounds.changes import Scope, Workarounds, adapted, other_dialect
from shims.errors.workarounds.draft import Draft
from shims.errors.workarounds.lessons import Pupil, scope_of
from shims.errors.workarounds.negotiation import Defeat, Negotiation, Proposal
from shims.errors.workarounds.reading import gist, is_refusal
from shims.fitting.fit import Untranslatable
from shims.model import Failure
from shims.registry import DIALECTS
from shims.tokens import request_tokens

log = logging.getLogger("shimtap")

_DRAFTS_KEPT = 4  # each is a whole request
_REMEMBERED = 256
_HOPELESS_S = 60  # agents repeat a refused request a few times
_WHO = {
    Scope.MODEL: "calls",
    Scope.SHAPE: "calls with these tools and options",
    Scope.CONVERSATION: "calls of this conversation",
}


class Adapting:
    """Applies what has been learnt of a model, and answers a refusal with another attempt if there is a way round."""

    def __init__(self, inner: Source, book: LessonBook) -> None:
        self._inner = inner
        self._book = book
        self._largest_accepted: LRUCache[Subject, int] = LRUCache(_REMEMBERED)  # in the client's bytes
        # The end of a search that found nothing, by the first request and refusal that led to it.
        self._hopeless: TTLCache[tuple[Subject, int, str], Defeat] = TTLCache(_REMEMBERED, _HOPELESS_S)

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        subject = _subject(call, record)
        attempts = (await self._negotiation(call, subject, record)).attempts()
        proposal = next(attempts)
        errors: list[ErrorResponse] = []
        while True:
            try:
                response = await self._inner.open(_with(proposal.workarounds, call), record)
            except ErrorResponse as error:
                errors.append(error)
            else:
                self._accepted(call, subject, proposal, record)
                return response
            key = (subject, hash(call.asked.body), gist(errors[0].failure.message))
            if defeat := self._hopeless.get(key):
                raise self._error_for(defeat, errors, call, subject)
            try:
                proposal = attempts.send(errors[-1].failure)
            except StopIteration as end:
                if end.value.plainest:
                    self._hopeless[key] = end.value
                raise self._error_for(end.value, errors, call, subject) from None

    async def _negotiation(self, call: ModelCall, subject: Subject, record: CallRecord) -> Negotiation:
        upstream = call.destination.upstream
        return Negotiation(
            Pupil(call.request, call.session, call.asked.doc if call.is_tap else None, now_ms()),
            await self._book.about(subject),
            lru_cache(_DRAFTS_KEPT)(partial(_draft, call)),
            may_reshape=upstream.is_named,
            window=record.detail.window or upstream.context_window,
        )

    def _accepted(self, call: ModelCall, subject: Subject, proposal: Proposal, record: CallRecord) -> None:
        self._largest_accepted[subject] = max(len(call.asked.body), self._largest_accepted.get(subject, 0))
        if proposal.doubt:
            cause = one_line(proposal.doubt, 120)
            record.notes.add("dropped", f"more than may be needed, until later calls find the cause of: {cause}")
        if not (proposal.learnt or proposal.unlearnt):
            return
        for lesson in self._book.revise(subject, proposal.learnt, proposal.unlearnt):
            refused = one_line(str(lesson.workarounds[0].change))
            message = "%s at %s refuses %s; %s go without from now on"
            log.warning(message, one_line(subject.model), subject.upstream, refused, _WHO[scope_of(lesson)])

    def _error_for(
        self, defeat: Defeat, errors: list[ErrorResponse], call: ModelCall, subject: Subject
    ) -> ErrorResponse:
        """The upstream's own, byte for byte, unless the attempts have shown more than it says."""
        failure = defeat.failure
        last = defeat.plainest or failure
        if defeat.is_too_large or self._is_too_large(last, call, subject):
            return _reworded(errors[-1], as_overflow(last))
        if gist(last.message) != gist(failure.message):
            message = f"{failure.message} [shimtap sent a plainer request too, and got: {last.message}]"
            return _reworded(errors[-1], Failure(failure.status, message, code=failure.code))
        if not is_refusal(failure):
            return errors[-1]
        # The earliest to say so answers the request that is most like the client's.
        alike = (error for error in errors if gist(error.failure.message) == gist(failure.message))
        return next(alike, None) or _reworded(errors[-1], failure)

    def _is_too_large(self, failure: Failure, call: ModelCall, subject: Subject) -> bool:
        if not (call.destination.upstream.is_named and is_refusal(failure)):
            return False
        is_largest = len(call.asked.body) > self._largest_accepted.get(subject, 0)
        return is_largest and only_size_is_left(failure, request_tokens(call.after_steps))


def _reworded(error: ErrorResponse, failure: Failure) -> ErrorResponse:
    return ErrorResponse(failure, failure.status, error.headers, error.body, verbatim=False)


def _subject(call: ModelCall, record: CallRecord) -> Subject:
    """A tap's lessons are apart from a translation's, so that its client loses a field only if that was refused."""
    upstream = call.destination.upstream
    thinking = call.request.thinking
    situation = [upstream.dialect.name]
    if call.is_tap:
        situation.append("tap" if upstream.is_named else "tap on its vendor")
    if thinking and not thinking.off:
        situation.append("reasoning")
    model = record.scrubber.text(call.destination.model).encode(errors="replace").decode().replace("\0", "")
    return Subject(upstream.name, model[:200], ", ".join(situation))


def _with(workarounds: Workarounds, call: ModelCall) -> ModelCall:
    if not workarounds:
        return call
    upstream = call.destination.upstream
    dialect = other_dialect(workarounds)
    if dialect and not upstream.dialect_is_named:
        upstream = replace(upstream, dialect=DIALECTS[dialect])
    profile = adapted(call.destination.profile, workarounds)
    if not _can_be_translated(call):
        profile = msgspec.structs.replace(profile, translate=False)
    return replace(call, destination=replace(call.destination, upstream=upstream, profile=profile))


def _can_be_translated(call: ModelCall) -> bool:
    return call.understood and not call.request.continues and not call.request.provider_state


def _draft(call: ModelCall, workarounds: Workarounds) -> Draft | None:
    changed = _with(workarounds, call)
    try:
        outgoing = changed.outgoing
    except Untranslatable:
        return None
    return Draft(
        request=changed.after_steps,
        model=changed.destination.model,
        body=outgoing.body,
        profile=changed.destination.profile,
        refusals=changed.destination.upstream.dialect.refusals,
        is_tap=changed.is_tap,
        sampling=outgoing.sampling,
        forced=changed.forced,
    )
