"""The order of one call's attempts, and what is learnt if one of them is accepted.

1. Send what is known to work. If earlier calls left suspects, first see whether some of them are missed.
2. On a refusal, try the workarounds that its words name.
3. Then what cured the same words for another conversation.
4. Then ever plainer forms.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass

from shims.errors.overflow import counts_overflow
from shims.errors.workarounds import named, plain
from shims.errors.workarounds.changes import (
    FreshReasoning,
    Translated,
    WithoutField,
    Workaround,
    Workarounds,
    other_dialect,
)
from shims.errors.workarounds.draft import Draft, Rule
from shims.errors.workarounds.lessons import EVERYONE, Lesson, Pupil
from shims.errors.workarounds.narrowing import Group, Probe, halves, probes
from shims.errors.workarounds.reading import complaint, gist, is_about_money, is_refusal, points_at_the_same
from shims.model import Failure
from shims.tokens import request_tokens

MAX_ATTEMPTS = 8
_MAX_NAMED_FOR_ONE_REFUSAL = 3
_SHORT_NAME = 5
_NO_SUCH_ENDPOINT = (404, 405, 501)
_TOO_LARGE = 413


@dataclass(frozen=True, slots=True)
class Proposal:
    """An attempt, and how the lessons change if it is accepted."""

    workarounds: Workarounds
    learnt: Sequence[Lesson] = ()
    unlearnt: Sequence[Lesson] = ()
    doubt: str = ""  # the refusal for whose sake it leaves out more than may be needed


@dataclass(frozen=True, slots=True)
class Defeat:
    """Why the attempts end."""

    failure: Failure  # the request's own
    plainest: Failure | None = None  # the answer to its plainest form, if one was tried
    is_too_large: bool = False


@dataclass(frozen=True, slots=True)
class _Move:
    """Workarounds that were added in answer to a refusal."""

    added: Workarounds
    refusal: str
    is_named: bool


_UntilRefused = Generator[Proposal, Failure, Failure]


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
        self._draft = draft
        self._may_reshape = may_reshape
        self._window = window
        self._own = [lesson for lesson in lessons if pupil.is_in_audience(lesson)]
        self._others = [lesson for lesson in lessons if not pupil.is_in_audience(lesson)]
        self._borrowed: list[Lesson] = []
        self._has_borrowed = False
        self._moves: list[_Move] = []
        self._misread: set[str] = set()  # refusals whose words led nowhere
        self._barred: set[Workaround] = set()
        self._steps: list[plain.Simplification] | None = None  # those that are left, once the first has been taken
        self._refused: dict[frozenset[Workaround], Failure] = {}

    def attempts(self) -> Generator[Proposal, Failure, Defeat]:
        failure = yield from self._narrow_down()
        unexplained = None
        while len(self._refused) < MAX_ATTEMPTS and (sent := self._draft(self._workarounds)):
            if move := self._named_move(failure, sent):
                failure = yield from self._try(move, failure)
            elif self._is_too_large(failure, sent):
                return Defeat(failure, is_too_large=True)
            elif not self._may_reshape or not is_refusal(failure) or is_about_money(failure):
                break
            elif self._undo_misreadings(failure):
                continue
            elif borrowed := self._to_borrow(failure):
                failure = yield from self._try_borrowed(borrowed, failure)
            elif move := self._plain_move(failure, sent):
                unexplained = unexplained or failure
                failure = yield from self._try(move, failure)
            else:
                break
        if unexplained and is_refusal(failure):
            return Defeat(unexplained, plainest=failure)
        return Defeat(failure)

    # What is in force

    @property
    def _known(self) -> list[Lesson]:
        return [*self._own, *self._borrowed]

    @property
    def _suspicions(self) -> list[Lesson]:
        return [lesson for lesson in self._known if not lesson.proven]

    @property
    def _workarounds(self) -> Workarounds:
        return _workarounds_in([*self._lessons_of_moves(), *self._known])

    # Making attempts

    def _narrow_down(self) -> _UntilRefused:
        suspicions = self._suspicions
        if not suspicions:
            return (yield from self._propose([]))
        for probe in probes([lesson.workarounds for lesson in suspicions]):
            failure = yield from self._propose(self._lessons_of_probe(probe, suspicions[0].refusal))
            if not is_refusal(failure) or len(self._refused) >= MAX_ATTEMPTS:
                break
        return failure

    def _try(self, move: _Move, before: Failure) -> _UntilRefused:
        self._moves.append(move)
        failure = yield from self._propose(self._suspicions)
        if other_dialect(move.added) and failure.status in _NO_SUCH_ENDPOINT:
            self._barred.update(self._moves.pop().added)
            return before
        return failure

    def _try_borrowed(self, borrowed: list[Lesson], before: Failure) -> _UntilRefused:
        self._has_borrowed = True
        self._borrowed = borrowed
        failure = yield from self._narrow_down()
        if gist(failure.message) == gist(before.message):  # the same words for another cause
            self._borrowed = []
        return failure

    def _propose(self, of_suspects: list[Lesson]) -> _UntilRefused:
        """`of_suspects` take the place of the suspicions that there were."""
        learnt = [*self._lessons_of_moves(), *of_suspects]
        workarounds = _workarounds_in([*learnt, *(lesson for lesson in self._own if lesson.proven)])
        form = frozenset(workarounds)
        if form not in self._refused:
            doubt = next((lesson.refusal for lesson in learnt if not lesson.proven), "")
            self._refused[form] = yield Proposal(workarounds, learnt, self._superseded_by(learnt), doubt)
        return self._refused[form]

    # What an accepted attempt would show

    def _superseded_by(self, learnt: list[Lesson]) -> list[Lesson]:
        """This conversation's earlier suspicions, and anyone's about a refusal that is now explained for everyone."""
        explained = {gist(lesson.refusal) for lesson in learnt if lesson.audience == EVERYONE}
        of_others = [lesson for lesson in self._others if explained and gist(lesson.refusal) in explained]
        return [lesson for lesson in (*self._own, *of_others) if not lesson.proven]

    def _lessons_of_moves(self) -> list[Lesson]:
        """A move has helped only if the refusal that it answered did not come again, and even that may be luck."""
        lessons = []
        met_later: set[str] = set()
        for move in reversed(self._moves):
            if gist(move.refusal) in met_later:
                lessons.append(self._pupil.suspicion(move.added, move.refusal))
            elif move.is_named:
                lessons.append(self._pupil.proof(move.added[0], move.refusal))
            else:
                lessons += [self._pupil.suspicion(half, move.refusal) for half in halves(move.added)]
            met_later.add(gist(move.refusal))
        return lessons

    def _lessons_of_probe(self, probe: Probe, refusal: str) -> list[Lesson]:
        lessons = []
        for group in probe.guilty:
            if len(group) == 1:
                lessons.append(self._pupil.proof(group[0], refusal))
            else:
                lessons += [self._pupil.suspicion(half, refusal) for half in halves(group)]
        still_open = [*probe.open, self._untested(probe)]
        return lessons + [self._pupil.suspicion(group, refusal) for group in still_open if group]

    def _untested(self, probe: Probe) -> Group:
        """Those that a coarser suspect hides, as dropping all reasoning hides a change of effort."""
        if all(len(group) == 1 for group in probe.guilty):
            return ()
        kept = tuple(workaround for workaround in self._workarounds if workaround not in probe.cleared)
        return tuple(suspect for suspect in probe.cleared if not self._changes(suspect, kept))

    # Choosing the next move

    def _named_move(self, failure: Failure, sent: Draft) -> _Move | None:
        rules: Sequence[Rule] = ()
        if failure.kind == "overflow":
            rules = [named.cap_that_leaves_room]
        elif is_refusal(failure):
            rules = sent.refusals.rules
        words = complaint(failure.message)
        tries = sum(move.is_named and gist(move.refusal) == gist(words) for move in self._moves)
        if tries >= _MAX_NAMED_FOR_ONE_REFUSAL or gist(words) in self._misread:
            return None
        without_model = words.replace(sent.model, "") if len(sent.model) > _SHORT_NAME else words  # think of seed-oss
        for rule in rules:
            for workaround in rule(without_model, sent):
                if self._is_allowed(workaround, sent) and self._bears(workaround, sent):
                    return _Move((workaround,), words, is_named=True)
        return None

    def _undo_misreadings(self, failure: Failure) -> bool:
        """What the words seemed to name did not help. The plain forms leave it out only if they have to."""
        misread = [move for move in self._moves if move.is_named and gist(move.refusal) == gist(failure.message)]
        self._moves = [move for move in self._moves if move not in misread]
        if misread:
            self._misread.add(gist(failure.message))
        return bool(misread)

    def _is_too_large(self, failure: Failure, sent: Draft) -> bool:
        could_be = (
            self._may_reshape and failure.kind == "error" and (is_refusal(failure) or failure.status == _TOO_LARGE)
        )
        return could_be and counts_overflow(failure, request_tokens(sent.request), self._window)

    def _to_borrow(self, failure: Failure) -> list[Lesson]:
        """What the latest conversation to meet these words has found. Here it is all under suspicion only."""
        if self._has_borrowed or self._steps is not None:
            return []
        alike = [lesson for lesson in self._others if gist(lesson.refusal) == gist(failure.message)]
        borrowed = [
            self._pupil.suspicion(map(self._for_this_request, lesson.workarounds), lesson.refusal)
            for lesson in alike
            if lesson.audience == alike[0].audience
        ]
        can_be_sent = self._draft((*self._workarounds, *_workarounds_in(borrowed))) is not None
        return borrowed if can_be_sent else []

    def _for_this_request(self, workaround: Workaround) -> Workaround:
        if isinstance(workaround.change, FreshReasoning):
            return Workaround(FreshReasoning(len(self._pupil.request.messages)), workaround.scope)
        return workaround

    def _plain_move(self, failure: Failure, sent: Draft) -> _Move | None:
        if self._steps is None:
            self._steps = plain.steps_for(sent)
        while self._steps:
            step = self._steps.pop(0)
            added = tuple(workaround for workaround in step(sent) if self._bears(workaround, sent))
            changed = self._draft((*self._workarounds, *added))
            if added and changed and not points_at_the_same(failure.message, sent.doc, changed.doc):
                return _Move(added, complaint(failure.message), is_named=False)
        return None

    def _is_allowed(self, workaround: Workaround, sent: Draft) -> bool:
        if self._may_reshape:
            return workaround not in self._barred
        change = workaround.change
        return isinstance(change, WithoutField) and change.name in (*sent.forced, *sent.refusals.additions)

    def _bears(self, workaround: Workaround, sent: Draft) -> bool:
        """Whether it changes the request, other than by bringing a translation with it."""
        base = self._workarounds
        change = workaround.change
        in_any_translation = isinstance(change, Translated) or change.applied(sent.profile) == sent.profile
        if sent.is_tap and not change.IS_PATCH and not in_any_translation:
            base = (*base, Workaround(Translated(), workaround.scope))
        return self._changes(workaround, base)

    def _changes(self, workaround: Workaround, base: Workarounds) -> bool:
        before = self._draft(base)
        after = self._draft((*base, workaround))
        return before is not None and after is not None and after.differs_from(before)


def _workarounds_in(lessons: Iterable[Lesson]) -> Workarounds:
    return tuple(workaround for lesson in lessons for workaround in lesson.workarounds)
