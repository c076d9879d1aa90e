"""One call's search for a form that its destination accepts. It sends nothing: it is told of each failure.

The first attempt has all that was learned before, but for one workaround that may be due for a test. After a refusal,
the next attempt is the first of these that changes the request:

1. The workaround that was being tested comes back.
2. What the error names is changed: tools go as text, a field is left out, a cap is lowered.
3. If the request is too large, old tool results are trimmed.
4. The next rung of the ladder of plainer requests is added.

A change has helped if the refusal that it answered did not come again. Only those are learned.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from xxhash import xxh3_64_hexdigest

from shims.errors.failures import as_overflow, refuses_tools
from shims.errors.overflow import counts_overflow, fills_the_cache_alone, lost_the_question
from shims.errors.workarounds import named, plain
from shims.errors.workarounds.candidate import CandidateRequest
from shims.errors.workarounds.changes import (
    NothingHelps,
    PromptedTools,
    Scope,
    Translated,
    TrimTo,
    WithoutField,
    Workaround,
    Workarounds,
    other_dialect,
)
from shims.errors.workarounds.learned import LearnedWorkaround, RequestKey, workarounds_in
from shims.errors.workarounds.reading import (
    complaint,
    gist,
    has_a_condition,
    is_about_money,
    is_refusal,
    points_at_the_same,
)
from shims.jsonio import dumps
from shims.model import Failure
from shims.tokens import request_tokens

_MAX_NAMED_FOR_ONE_REFUSAL = 3
_CANDIDATES_KEPT = 4  # each is a whole request
_SHORT_NAME = 5
_NO_SUCH_ENDPOINT = (404, 405, 501)
_TOO_LARGE = 413
_SHARE_AFTER_OVERFLOW = 0.75


@dataclass(frozen=True, slots=True)
class SearchLimits:
    """What a search may do at its destination."""

    may_reshape: bool  # if not, only what we added ourselves can be taken back
    may_prompt: bool
    may_trim: bool
    window: int | None


@dataclass(frozen=True, slots=True)
class _Step:
    """Workarounds that were added in answer to a refusal."""

    added: Workarounds
    refusal: str
    is_named: bool


class Search:
    """Holds the workarounds for the next attempt."""

    def __init__(
        self,
        key: RequestKey,
        learned: Sequence[LearnedWorkaround],
        tested: LearnedWorkaround | None,
        limits: SearchLimits,
        candidate: Callable[[Workarounds], CandidateRequest | None],
    ) -> None:
        """`learned` are those that apply to the request. `candidate` gives None for a form that cannot be sent."""
        self.key = key
        self.learned = [each for each in learned if each is not tested]
        self.unexplained: Failure | None = None  # the refusal that the ladder was climbed for
        self._tested = tested
        self._limits = limits
        self._write = candidate
        self._candidates: dict[Workarounds, CandidateRequest | None] = {}
        self._failures: list[Failure] = []
        self._steps: list[_Step] = []
        self._misread: set[str] = set()  # refusals whose words led nowhere
        self._barred: set[Workaround] = set()
        self._rungs: list[plain.Rung] | None = None  # those that are left, once the first has been taken

    @property
    def workarounds(self) -> Workarounds:
        added = tuple(workaround for step in reversed(self._steps) for workaround in step.added)
        return added + workarounds_in(self.learned)

    def advance(self, failure: Failure) -> bool:
        """Change the workarounds in answer to a failed attempt. False if no other form could fare better."""
        self._failures.append(failure)
        if self._steps and other_dialect(self._steps[-1].added) and failure.status in _NO_SUCH_ENDPOINT:
            self._barred.update(self._steps.pop().added)
            self._failures.pop()
            failure = self._failures[-1]
        sent = self._candidate(self.workarounds)
        if sent is None:
            return False
        overflow = self.overflow_in(failure)
        if not (overflow or is_refusal(failure) or refuses_tools(failure)):
            return False
        if self._is_known_to_be_hopeless(failure):
            return False
        if self._tested and self._tested not in self.learned:
            self.learned.append(self._tested)
            return True
        if self._take_named_step(failure, sent):
            return True
        if overflow:
            return self.trim(failure)
        return self._limits.may_reshape and is_refusal(failure) and not is_about_money(failure) and self._climb(failure)

    def overflow_in(self, failure: Failure) -> Failure | None:
        """The failure as an overflow, if its words, figures or status show it to be one."""
        if failure.kind == "overflow":
            return failure
        sent = self._candidate(self.workarounds)
        if not (sent and self._limits.may_reshape and failure.kind == "error"):
            return None
        window = self._limits.window
        if lost_the_question(failure, sent.request, window) or fills_the_cache_alone(failure, sent.request, window):
            return as_overflow(failure)
        could_be = is_refusal(failure) or failure.status == _TOO_LARGE
        if could_be and counts_overflow(failure, request_tokens(sent.request), window):
            return as_overflow(failure)
        return None

    def trim(self, failure: Failure) -> bool:
        """Go well below the size that has just failed. False if there is nothing left to trim."""
        if not self._limits.may_trim:
            return False
        self._steps = [step for step in self._steps if step.is_named or isinstance(step.added[0].change, TrimTo)]
        sent = self._candidate(self.workarounds)
        budget = int(request_tokens(sent.request) * _SHARE_AFTER_OVERFLOW) if sent else 0
        is_stated = failure.kind == "overflow"
        trim = Workaround(TrimTo(budget, self._limits.window), Scope.CONVERSATION, is_stated)
        if not self._changes(trim, self.workarounds):
            return False
        self._steps.append(_Step((trim,), complaint(failure.message), is_named=is_stated))
        return True

    def conclusions(self) -> tuple[list[LearnedWorkaround], list[LearnedWorkaround]]:
        """What the latest attempt shows if it is accepted: what to remember, and what to forget."""
        helped = []
        met_later: set[str] = set()
        for step in reversed(self._steps):
            if gist(step.refusal) not in met_later:
                helped.append(self._to_remember(step))
            met_later.add(gist(step.refusal))
        if self._tested is None:
            return helped, []
        if self._tested in self.learned:
            return [*helped, self.key.confirmed(self._tested)], []
        return helped, [self._tested]

    def conclusion_on_giving_up(self) -> LearnedWorkaround | None:
        """Agents repeat a refused request a few times, and need not wait for the whole ladder each time."""
        if self.unexplained and is_refusal(self._failures[-1]):
            return self.key.named(self._hopeless, self.unexplained.message)
        return None

    @property
    def _hopeless(self) -> Workaround:
        return Workaround(NothingHelps(xxh3_64_hexdigest(dumps(self.key.request))), Scope.CONVERSATION)

    def _is_known_to_be_hopeless(self, failure: Failure) -> bool:
        alike = [each for each in self.learned if gist(each.refusal) == gist(failure.message)]
        return bool(alike) and self._hopeless in workarounds_in(alike)

    def _candidate(self, workarounds: Workarounds) -> CandidateRequest | None:
        if workarounds not in self._candidates:
            if len(self._candidates) >= _CANDIDATES_KEPT:
                self._candidates.clear()
            self._candidates[workarounds] = self._write(workarounds)
        return self._candidates[workarounds]

    def _to_remember(self, step: _Step) -> LearnedWorkaround:
        if step.is_named:
            return self.key.named(step.added[0], step.refusal)
        return self.key.guessed(step.added, step.refusal)

    def _take_named_step(self, failure: Failure, sent: CandidateRequest) -> bool:
        words = complaint(failure.message)
        tries = sum(step.is_named and gist(step.refusal) == gist(words) for step in self._steps)
        if tries >= _MAX_NAMED_FOR_ONE_REFUSAL or gist(words) in self._misread:
            return False
        for workaround in self._named_by(failure, sent):
            if self._is_allowed(workaround, sent) and self._bears(workaround, sent):
                self._steps.append(_Step((workaround,), words, is_named=True))
                return True
        return False

    def _named_by(self, failure: Failure, sent: CandidateRequest) -> Iterator[Workaround]:
        words = complaint(failure.message)
        if len(sent.model) > _SHORT_NAME:
            words = words.replace(sent.model, "")  # think of seed-oss
        if failure.kind == "overflow":
            yield from named.cap_that_leaves_room(words, sent)
        elif is_refusal(failure):
            for rule in sent.refusals.rules:
                yield from rule(words, sent)
        elif refuses_tools(failure) and self._limits.may_prompt and sent.request.tools:
            yield Workaround(PromptedTools(), Scope.MODEL, is_stated=not has_a_condition(words))

    def _climb(self, failure: Failure) -> bool:
        """Take the next rung that changes the request, having taken back what the words only seemed to name."""
        words = complaint(failure.message)
        if misread := [step for step in self._steps if step.is_named and gist(step.refusal) == gist(words)]:
            self._steps = [step for step in self._steps if step not in misread]
            self._misread.add(gist(words))
        sent = self._candidate(self.workarounds)
        if sent is None:
            return False
        if self._rungs is None:
            self._rungs = plain.ladder_for(sent)
        while self._rungs:
            added = tuple(workaround for workaround in self._rungs.pop(0)(sent) if self._bears(workaround, sent))
            changed = self._candidate((*self.workarounds, *added))
            if added and changed and not points_at_the_same(failure.message, sent.doc, changed.doc):
                self.unexplained = self.unexplained or failure
                self._steps.append(_Step(added, words, is_named=False))
                return True
        return False

    def _is_allowed(self, workaround: Workaround, sent: CandidateRequest) -> bool:
        if self._limits.may_reshape:
            return workaround not in self._barred
        change = workaround.change
        return isinstance(change, WithoutField) and change.name in (*sent.forced, *sent.refusals.additions)

    def _bears(self, workaround: Workaround, sent: CandidateRequest) -> bool:
        """Whether it changes the request, other than by bringing a translation with it."""
        base = self.workarounds
        change = workaround.change
        in_any_translation = isinstance(change, Translated) or change.applied(sent.profile) == sent.profile
        if sent.is_tap and not change.IS_PATCH and not in_any_translation:
            base = (*base, Workaround(Translated(), workaround.scope))
        return self._changes(workaround, base)

    def _changes(self, workaround: Workaround, base: Workarounds) -> bool:
        before = self._candidate(base)
        after = self._candidate((*base, workaround))
        return before is not None and after is not None and after.differs_from(before)
