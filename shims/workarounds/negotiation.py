"""The order of one call's attempts, and what is learnt if one of them is accepted.

1. If earlier calls left suspects, put some back, and see whether they are missed.
2. Send what is known to work.
3. On a refusal, try the workarounds that its words name; then what cured the same words for another conversation;
   then ever plainer forms.

A refused attempt costs no tokens, and an accepted one ends the call, so each search starts from the fullest form.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass

from shims.model import Failure
from shims.overflow import counts_overflow
from shims.tokens import request_tokens
from shims.workarounds import named, plain
from shims.workarounds.changes import FreshReasoning, InDialect, Translated, WithoutField, Workaround, Workarounds
from shims.workarounds.draft import Draft, Rule
from shims.workarounds.lessons import Lesson, Pupil
from shims.workarounds.reading import complaint, gist, has_plain_status, is_refusal, points_at_the_same

MAX_ATTEMPTS = 8
_MAX_NAMED_FOR_ONE_REFUSAL = 3
_ATTEMPTS_KEPT_FOR_PLAIN = 2
_NO_SUCH_ENDPOINT = (404, 405, 501)
_MAX_REFUSAL_CHARACTERS = 300


@dataclass(frozen=True, slots=True)
class Proposal:
    """An attempt, and how the lessons change if it is accepted."""

    workarounds: Workarounds
    learnt: tuple[Lesson, ...] = ()
    unlearnt: tuple[Lesson, ...] = ()
    doubt: str = ""  # the refusal for whose sake it leaves out more than may be needed


@dataclass(frozen=True, slots=True)
class Defeat:
    """Why the attempts end."""

    failure: Failure  # the request's own
    plainest: Failure | None = None  # the answer to its plainest form, if one was tried
    is_too_large: bool = False


Attempts = Generator[Proposal, Failure, Defeat]


@dataclass(frozen=True, slots=True)
class _Move:
    """Workarounds that were added in answer to a refusal."""

    added: Workarounds
    refusal: str
    is_named: bool


class Negotiation:
    """One call's search for a form that its upstream takes. It sends nothing: `attempts` is told each failure."""

    def __init__(
        self,
        pupil: Pupil,
        lessons: Sequence[Lesson],
        draft: Callable[[Workarounds], Draft | None],
        *,
        may_reshape: bool,
        window: int | None,
    ) -> None:
        """`draft` gives None for a form that cannot be sent. Unless `may_reshape`, only our own additions can go."""
        self._pupil = pupil
        self._lessons = lessons
        self._draft = draft
        self._may_reshape = may_reshape
        self._window = window
        self._own = [lesson for lesson in lessons if pupil.is_in_audience(lesson)]
        self._borrowed: list[Lesson] = []
        self._moves: list[_Move] = []
        self._barred: set[Workaround] = set()
        self._steps: list[plain.Step] | None = None  # those that are left, once the first has been taken
        self._count = 0

    def attempts(self) -> Attempts:
        failure = yield from self._with_what_is_known()
        unexplained = None
        while self._count < MAX_ATTEMPTS:
            sent = self._draft(self._workarounds)
            if sent is None:
                break
            if move := self._named_move(failure, sent):
                failure = yield from self._try(move, failure)
                continue
            if not (self._may_reshape and (is_refusal(failure) or failure.status == 413)):
                break
            if counts_overflow(failure, request_tokens(sent.request), self._window):
                return Defeat(failure, is_too_large=True)
            if not has_plain_status(failure):
                break
            if self._borrow(failure):
                failure = yield from self._with_what_is_known()
                continue
            if not (move := self._plain_move(failure, sent)):
                break
            unexplained = unexplained or failure
            failure = yield from self._try(move, failure)
        if unexplained and is_refusal(failure):
            return Defeat(unexplained, plainest=failure)
        return Defeat(failure)

    @property
    def _workarounds(self) -> Workarounds:
        added = (workaround for move in self._moves for workaround in move.added)
        return (*_workarounds_in([*self._own, *self._borrowed]), *added)

    def _with_what_is_known(self) -> Generator[Proposal, Failure, Failure]:
        """If the first group of suspects is missed, it holds a cause, and then most often the others hold none."""
        suspects = [lesson for lesson in (*self._own, *self._borrowed) if not lesson.proven]
        if not suspects:
            return (yield from self._propose())
        first, *others = suspects
        failure = yield from self._propose(cleared=[first])
        if others and is_refusal(failure) and self._count < MAX_ATTEMPTS - 1:
            failure = yield from self._propose(cleared=others, guilty=first)
        if is_refusal(failure) and self._count < MAX_ATTEMPTS:
            failure = yield from self._propose(guilty=first)
        return failure

    def _try(self, move: _Move, before: Failure) -> Generator[Proposal, Failure, Failure]:
        self._moves.append(move)
        failure = yield from self._propose()
        changed_endpoint = any(isinstance(workaround.change, InDialect) for workaround in move.added)
        if changed_endpoint and failure.status in _NO_SUCH_ENDPOINT:
            self._moves.pop()
            self._barred.update(move.added)
            return before
        return failure

    def _propose(
        self, cleared: Sequence[Lesson] = (), guilty: Lesson | None = None
    ) -> Generator[Proposal, Failure, Failure]:
        learnt = self._lessons_of_moves()
        rest = [lesson for lesson in (*self._own, *self._borrowed) if lesson not in cleared and lesson != guilty]
        if guilty:
            learnt += self._narrowed(guilty.workarounds, guilty.refusal)
        kept = [*learnt, *rest]
        # Suspects are written again, so that they stay in the order in which they are to be tried.
        rewritten = [lesson for lesson in self._own if not lesson.proven]
        learnt += [lesson for lesson in rest if not lesson.proven or lesson in self._borrowed]
        doubt = next((lesson.refusal for lesson in kept if not lesson.proven), "")
        self._count += 1
        return (yield Proposal(_workarounds_in(kept), tuple(learnt), tuple(rewritten), doubt))

    def _lessons_of_moves(self) -> list[Lesson]:
        """A move is known to have helped only if the refusal that it answered did not come again."""
        lessons = []
        later: set[str] = set()
        for move in reversed(self._moves):
            helped = gist(move.refusal) not in later
            later.add(gist(move.refusal))
            if helped and (move.is_named or len(move.added) > 1):
                lessons += self._narrowed(move.added, move.refusal)
            else:
                lessons.append(self._pupil.suspicion(move.added, move.refusal))
        return lessons

    def _narrowed(self, holding_a_cause: Workarounds, refusal: str) -> list[Lesson]:
        if len(holding_a_cause) == 1:
            return [self._pupil.proof(holding_a_cause[0], refusal)]
        middle = len(holding_a_cause) // 2
        return [self._pupil.suspicion(half, refusal) for half in (holding_a_cause[:middle], holding_a_cause[middle:])]

    def _named_move(self, failure: Failure, sent: Draft) -> _Move | None:
        words = complaint(failure.message)
        rules: Sequence[Rule]
        if failure.kind == "overflow":
            rules = [named.cap_that_leaves_room]
        elif is_refusal(failure):
            rules = sent.refusals.rules
        else:
            return None
        tries = sum(move.is_named and gist(move.refusal) == gist(words) for move in self._moves)
        if tries >= _MAX_NAMED_FOR_ONE_REFUSAL or self._count >= MAX_ATTEMPTS - _ATTEMPTS_KEPT_FOR_PLAIN:
            return None
        for rule in rules:
            for workaround in rule(words, sent):
                if self._is_allowed(workaround, sent) and self._bears(workaround, sent):
                    return _Move((workaround,), words[:_MAX_REFUSAL_CHARACTERS], is_named=True)
        return None

    def _is_allowed(self, workaround: Workaround, sent: Draft) -> bool:
        if self._may_reshape:
            return workaround not in self._barred
        change = workaround.change
        return isinstance(change, WithoutField) and change.name in (*sent.forced, *sent.refusals.additions)

    def _bears(self, workaround: Workaround, sent: Draft) -> bool:
        """Whether it changes the request, other than by bringing a translation with it."""
        changed = self._draft((*self._workarounds, workaround))
        if changed is None:
            return False
        if sent.is_tap and not changed.is_tap and not isinstance(workaround.change, Translated):
            translated = self._draft((*self._workarounds, Workaround(Translated(), workaround.scope)))
            return translated is not None and changed.differs_from(translated)
        return changed.differs_from(sent)

    def _borrow(self, failure: Failure) -> bool:
        """Take up what the latest conversation to meet these words has found, and go on narrowing it down."""
        words = gist(failure.message)
        alike = [each for each in self._lessons if each not in self._own and gist(each.refusal) == words]
        if self._borrowed or self._steps is not None or not alike:
            return False
        for lesson in alike:
            if lesson.audience != alike[0].audience:
                continue
            workarounds = tuple(map(self._for_this_request, lesson.workarounds))
            if lesson.proven:
                self._borrowed.append(self._pupil.proof(workarounds[0], lesson.refusal))
            else:
                self._borrowed.append(self._pupil.suspicion(workarounds, lesson.refusal))
        if self._draft(self._workarounds) is None:
            self._borrowed = []
        return bool(self._borrowed)

    def _for_this_request(self, workaround: Workaround) -> Workaround:
        if isinstance(workaround.change, FreshReasoning):
            return Workaround(FreshReasoning(len(self._pupil.request.messages)), workaround.scope)
        return workaround

    def _plain_move(self, failure: Failure, sent: Draft) -> _Move | None:
        if self._steps is None:
            self._steps = plain.steps_for(sent)
        while self._steps:
            added = tuple(workaround for workaround in self._steps.pop(0)(sent) if self._bears(workaround, sent))
            changed = self._draft((*self._workarounds, *added)) if added else None
            if changed and not points_at_the_same(failure.message, sent.doc, changed.doc):
                return _Move(added, complaint(failure.message)[:_MAX_REFUSAL_CHARACTERS], is_named=False)
        return None


def _workarounds_in(lessons: Iterable[Lesson]) -> Workarounds:
    return tuple(workaround for lesson in lessons for workaround in lesson.workarounds)
