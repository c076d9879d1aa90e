"""What is remembered of a refusal, for whom, and for how long. Times are epoch milliseconds.

A request that is accepted after a change proves little, since the error may have been a passing one, or about one bad
image. So how far a workaround reaches depends on the evidence, and on what it costs the user to be wrong:

    the error named it, and nothing is lost by it    its whole scope, at once; not tested again
    the error stated it as a rule                    its whole scope, at once; tested again, rarely
    anything else                                    its own conversation; tested again, soon and then less often

The last kind gets its whole scope when three conversations have needed it. To test one again is to send a request
without it, which costs no tokens if it is refused. If it is accepted, the workaround is forgotten.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from shims.errors.workarounds.changes import (
    Change,
    FreshReasoning,
    NativeTools,
    NothingHelps,
    PromptedTools,
    Scope,
    Workaround,
    Workarounds,
)
from shims.errors.workarounds.reading import quoted
from shims.jsonio import dumps
from shims.model import Json, Request

_EVERYONE = ""
_CONVERSATIONS_TO_WIDEN = 3
_INTERVALS = (0, 4, 16, 64)  # calls between tests. Each test that is refused moves on to the next

_MINUTE = 60_000
_DAY = 24 * 60 * _MINUTE
_LIFETIMES = {Scope.MODEL: 7 * _DAY, Scope.SHAPE: 7 * _DAY, Scope.CONVERSATION: _DAY, Scope.BALANCE: 10 * _MINUTE}
_OWN_LIFETIMES: dict[type, int] = {NativeTools: 60 * _MINUTE, NothingHelps: _MINUTE}
_NARROWEST_FIRST = (Scope.BALANCE, Scope.CONVERSATION, Scope.SHAPE, Scope.MODEL)
_SHORT_VALUE = 16  # a longer string is taken for an id, which differs between runs


class LearnedWorkaround(Struct, frozen=True):
    """One workaround, or one rung of the ladder of plainer requests, after which a request was accepted."""

    workarounds: Workarounds
    is_proven: bool = field(name="proven")
    applies_to: str = field(name="audience")  # the scope, and a digest of the requests in it
    refusal: str  # in the upstream's words
    expires_at: int
    retest_after: int = 0  # calls
    is_guess: bool = False  # nothing in the error pointed at it

    @property
    def scope(self) -> Scope:
        return Scope(self.applies_to.partition(":")[0] or Scope.MODEL)

    @property
    def changes(self) -> tuple[Change, ...]:
        return tuple(workaround.change for workaround in self.workarounds)

    @property
    def identity(self) -> tuple[tuple[Change, ...], str]:
        """Another with the same identity is a renewal of this one."""
        return self.changes, self.applies_to

    def losses_for(self, request: Request) -> list[Change]:
        return [change for change in self.changes if change.is_loss_for(request)]

    def can_be_tested_by(self, request: Request) -> bool:
        """Whether this request, accepted without the workaround, would show that it is not needed."""
        if PromptedTools() in self.changes:
            # A server may drop tools in silence, which shows only in the count of a request with little else in it.
            return bool(request.tools) and not any(message.calls for message in request.messages)
        return self.is_guess or bool(self.losses_for(request))


@dataclass(frozen=True)
class RequestKey:
    """A request, as far as it decides which learned workarounds apply to it, and to whom its own apply."""

    request: Request
    session: str
    tap_doc: Json | None  # the client's own JSON, if that is what goes upstream
    now: int

    def is_covered_by(self, learned: LearnedWorkaround) -> bool:
        if learned.applies_to != self._applies_to(learned.scope):
            return False
        # The very request that was refused gets another chance with its reasoning, in case that was a passing fault.
        turns = len(self.request.messages)
        is_the_same = any(isinstance(change, FreshReasoning) and change.after >= turns for change in learned.changes)
        return not (learned.is_proven and is_the_same)

    def named(self, workaround: Workaround, refusal: str) -> LearnedWorkaround:
        """What to remember of a workaround that the error's words pointed at."""
        if workaround.is_stated or not workaround.change.is_loss_for(self.request):
            learned = self._learned((workaround,), refusal, self._whole_scope((workaround,)))
            return replace(learned, is_proven=True, retest_after=_INTERVALS[-1])
        return replace(self._learned((workaround,), refusal, Scope.CONVERSATION), retest_after=_INTERVALS[1])

    def guessed(self, workarounds: Workarounds, refusal: str) -> LearnedWorkaround:
        """What to remember of workarounds that nothing pointed at."""
        return replace(self._learned(workarounds, refusal, Scope.CONVERSATION), is_guess=True)

    def confirmed(self, learned: LearnedWorkaround) -> LearnedWorkaround:
        """The workaround with a longer wait for its next test, after a test showed that it is still needed."""
        longer = next((calls for calls in _INTERVALS if calls > learned.retest_after), _INTERVALS[-1])
        return replace(learned, retest_after=longer)

    def widened(self, learned: LearnedWorkaround, earlier: Sequence[LearnedWorkaround]) -> LearnedWorkaround | None:
        """The workaround for its whole scope, if enough conversations have needed it."""
        scope = self._whole_scope(learned.workarounds)
        if learned.is_proven or scope in (learned.scope, Scope.CONVERSATION):
            return None
        alike = [each for each in (learned, *earlier) if each.changes == learned.changes]
        conversations = {each.applies_to.partition("/")[0] for each in alike if each.scope is Scope.CONVERSATION}
        if len(conversations) < _CONVERSATIONS_TO_WIDEN:
            return None
        wider = self._learned(learned.workarounds, learned.refusal, scope)
        return replace(wider, is_guess=learned.is_guess, retest_after=_INTERVALS[2])

    def _learned(self, workarounds: Workarounds, refusal: str, scope: Scope) -> LearnedWorkaround:
        lifetime = _OWN_LIFETIMES.get(type(workarounds[0].change), _LIFETIMES[scope])
        return LearnedWorkaround(workarounds, False, self._applies_to(scope), quoted(refusal), self.now + lifetime)

    def _whole_scope(self, workarounds: Workarounds) -> Scope:
        scope = min((workaround.scope for workaround in workarounds), key=_NARROWEST_FIRST.index)
        ends_the_tap = self.tap_doc is not None and not all(each.change.IS_PATCH for each in workarounds)
        if scope is Scope.MODEL and ends_the_tap:
            return Scope.SHAPE  # other clients may not need a translation
        return scope

    def _applies_to(self, scope: Scope) -> str:
        if scope is Scope.MODEL:
            return _EVERYONE
        return self._shape if scope is Scope.SHAPE else self._conversation

    @cached_property
    def _shape(self) -> str:
        request = self.request
        schemas = [(tool.name, tool.schema, tool.strict) for tool in request.tools]
        options = [request.output, request.thinking, request.tool_choice, request.parallel_calls, request.sampling]
        own_fields = [(name, _if_short(value)) for name, value in (self.tap_doc or {}).items() if name != "stream"]
        return _digest(Scope.SHAPE, [schemas, options, request.stop, request.hosted_tools, own_fields])

    @cached_property
    def _conversation(self) -> str:
        """A session also has side calls and subagents, which open otherwise. After the slash is its present shape."""
        return f"{_digest(Scope.CONVERSATION, [self.session, self.request.messages[:1]])}/{self._shape}"


def workarounds_in(learned: Iterable[LearnedWorkaround]) -> Workarounds:
    return tuple(workaround for each in learned for workaround in each.workarounds)


def _digest(scope: Scope, facts: object) -> str:
    return f"{scope}:{xxh3_64_hexdigest(dumps(facts))}"


def _if_short(value: object) -> object:
    is_long = isinstance(value, dict | list) or (isinstance(value, str) and len(value) > _SHORT_VALUE)
    return None if is_long else value
