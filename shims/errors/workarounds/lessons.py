"""What is remembered of a refusal, for whom, and for how long. Times are epoch milliseconds."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from shims.errors.workarounds.changes import FreshReasoning, Scope, Workaround, Workarounds
from shims.errors.workarounds.reading import quoted
from shims.jsonio import dumps
from shims.model import Json, Request

EVERYONE = ""

_MINUTE = 60_000
_DAY = 24 * 60 * _MINUTE
_LIFETIMES = {Scope.MODEL: 7 * _DAY, Scope.SHAPE: 7 * _DAY, Scope.CONVERSATION: _DAY, Scope.BALANCE: 10 * _MINUTE}
_SHORT_VALUE = 16  # a longer string is taken for an id, which differs between runs


class Lesson(Struct, frozen=True):
    """One workaround that is needed, or a group of suspects: some of them may be, and later calls will tell."""

    workarounds: Workarounds
    proven: bool
    audience: str  # the mark of the requests that it is applied to
    refusal: str  # in the upstream's words
    expires_at: int


@dataclass(frozen=True)
class Pupil:
    """A request, as far as it decides which lessons are for it and whom its own are for."""

    request: Request
    session: str
    tap_doc: Json | None  # the client's own JSON, if that is what goes upstream
    now: int

    def is_in_audience(self, lesson: Lesson) -> bool:
        if lesson.audience == EVERYONE:
            return True
        if lesson.audience not in (self._shape, self._conversation):
            return False
        # The very request that was refused gets another chance with its reasoning, in case that was a passing fault.
        turns = len(self.request.messages)
        changes = (workaround.change for workaround in lesson.workarounds)
        return not lesson.proven or not any(isinstance(c, FreshReasoning) and c.after >= turns for c in changes)

    def proof(self, workaround: Workaround, refusal: str) -> Lesson:
        scope = workaround.scope
        if scope is Scope.MODEL and self.tap_doc is not None and not workaround.change.IS_PATCH:
            scope = Scope.SHAPE  # it would end the tap for other clients, which may not need it
        return self._lesson((workaround,), refusal, scope, proven=True)

    def suspicion(self, suspects: Iterable[Workaround], refusal: str) -> Lesson:
        """Nothing is proven, so no other conversation may lose anything by it."""
        return self._lesson(tuple(suspects), refusal, Scope.CONVERSATION, proven=False)

    def _lesson(self, workarounds: Workarounds, refusal: str, scope: Scope, *, proven: bool) -> Lesson:
        return Lesson(workarounds, proven, self._audience(scope), quoted(refusal), self.now + _LIFETIMES[scope])

    def _audience(self, scope: Scope) -> str:
        if scope is Scope.MODEL:
            return EVERYONE
        return self._shape if scope is Scope.SHAPE else self._conversation

    @cached_property
    def _shape(self) -> str:
        request = self.request
        schemas = [(tool.name, tool.schema, tool.strict) for tool in request.tools]
        options = [request.output, request.thinking, request.tool_choice, request.parallel_calls, request.sampling]
        own_fields = [(name, _if_short(value)) for name, value in (self.tap_doc or {}).items() if name != "stream"]
        return _mark(Scope.SHAPE, [schemas, options, request.stop, request.hosted_tools, own_fields])

    @cached_property
    def _conversation(self) -> str:
        """A session also has side calls and subagents, which open otherwise."""
        return _mark(Scope.CONVERSATION, [self.session, self._shape, self.request.messages[:1]])


def scope_of(lesson: Lesson) -> Scope:
    return Scope(lesson.audience.partition(":")[0] or Scope.MODEL)


def _mark(scope: Scope, facts: object) -> str:
    return f"{scope}:{xxh3_64_hexdigest(dumps(facts))}"


def _if_short(value: object) -> object:
    is_long = isinstance(value, dict | list) or (isinstance(value, str) and len(value) > _SHORT_VALUE)
    return None if is_long else value
