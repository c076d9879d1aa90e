"""The answers that `whatif` got, each beside the recorded one. All of it is read from the store."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from proxy.base.asked_again import NAME_TAG, TURN_HEADER, Side, tags_for, was_asked_again
from proxy.base.errors import NotFound
from proxy.base.pricing import call_cost
from proxy.base.records import Session
from proxy.base.settings import OFFLINE, Settings
from proxy.base.wording import counted, some_of
from proxy.reports.analysis.session.actions import headline
from proxy.reports.analysis.session.cost import Cost, cost_of
from proxy.reports.analysis.session.summary import summarize
from proxy.reports.analysis.session.variant import variant_use
from proxy.reports.analysis.timeline import Step, Timeline, read_timeline
from proxy.reports.analysis.whatif.projection import unmatched_warning
from proxy.store.archive import Archive
from proxy.store.selection import Selection
from proxy.store.spending import calls_with_ids
from shims.jsonio import canonical


@dataclass
class CalledTool:
    name: str
    arguments: str


@dataclass
class Answer:
    """One model's reply to one turn. `same_action` and `same_tools` compare it with the recorded reply."""

    same_action: bool | None  # None if there is no reply
    same_tools: bool | None  # whatever their arguments
    call_id: str
    model: str | None
    action: str  # in a few words
    text: str
    tool_calls: list[CalledTool]
    error: str | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    total_ms: float | None
    cost: float | None


@dataclass
class AskedTurn(Answer):
    """The changed side's answer, with those that it is compared to."""

    turn: int  # among the main turns, from 1
    call: int  # the recorded call's number, as `show` counts
    recorded: Answer
    control: Answer | None

    @property
    def differs(self) -> bool:
        return not self.same_action or (self.control is not None and not self.control.same_action)


@dataclass
class Totals:
    """One side's figures, over the turns that were asked."""

    session: str
    id: str
    models: list[str]
    answered: int
    same_action: int
    same_tools: int
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    total_ms: float
    cost: float | None
    pricing: Cost


@dataclass
class Agreement:
    """The changed side against the control, over the turns that both answered."""

    turns: int
    changed: int  # on how many of them it took the recorded action
    control: int
    p_value: float


@dataclass
class AskedAgain:
    session: str  # the recorded one
    variant: str | None
    main_turns: int
    recorded: Totals
    changed: Totals
    control: Totals | None
    agreement: Agreement | None
    turns: list[AskedTurn]
    warnings: list[str]


def asked_again(archive: Archive, session: Session, settings: Settings) -> AskedAgain:
    """`session` is that of either side."""
    if not was_asked_again(session.tags):
        raise NotFound(f"'{session.name}' was not made by `shimtap whatif`")
    changed = _side(archive, session, "changed")
    if changed is None:
        raise NotFound(f"'{session.name}' is a control, and the session that it was made for is not in the store")
    control = _side(archive, session, "control")
    recorded = _recorded(archive, changed)
    answers, controls = _by_turn(changed), _by_turn(control)

    def asked_turn(number: int, step: Step) -> AskedTurn:
        unchanged = controls.get(step.call.id)
        return AskedTurn(
            **vars(_answer(answers[step.call.id], step, settings)),
            turn=number,
            call=step.number,
            recorded=_answer(step, step, settings),
            control=_answer(unchanged, step, settings) if unchanged else None,
        )

    asked = {number: step for number, step in enumerate(recorded.answered_turns, 1) if step.call.id in answers}
    turns = [asked_turn(number, step) for number, step in asked.items()]
    return AskedAgain(
        session=recorded.session.name,
        variant=changed.session.variant.name if changed.session.variant else None,
        main_turns=len(recorded.answered_turns),
        recorded=_totals(recorded.session, list(asked.values()), [turn.recorded for turn in turns], settings),
        changed=_totals(changed.session, _questions(changed), turns, settings),
        control=_totals(control.session, _questions(control), _controls(turns), settings) if control else None,
        agreement=_agreement(turns),
        turns=turns,
        warnings=list(_warnings(recorded, changed, turns)),
    )


def _side(archive: Archive, session: Session, side: Side) -> Timeline | None:
    tags = tags_for(session.tags[NAME_TAG], side)
    if tags.items() <= session.tags.items():
        return read_timeline(archive, session)
    found = Selection(tags=[f"{key}={value}" for key, value in tags.items()]).sessions(archive, limit=1)
    return read_timeline(archive, found[0]) if found else None


def _recorded(archive: Archive, changed: Timeline) -> Timeline:
    """The session that was asked again. It is found by its calls, since an import may have renamed it."""
    parent = changed.session.parent or ""
    if ids := list(_by_turn(changed)):
        calls = calls_with_ids(archive, ids[:1])
        session = archive.session_with_id(calls[0].session_id) if calls else None
    else:
        session = archive.session_named(parent)
    if session is None:
        raise NotFound(f"'{changed.session.name}' asked the turns of '{parent}' again, and that is not in the store")
    return read_timeline(archive, session)


def _questions(side: Timeline | None) -> list[Step]:
    """The calls that `whatif` made. Any client can add others to a session by naming it."""
    return [step for step in side.model_steps if TURN_HEADER in step.detail.request_headers] if side else []


def _by_turn(side: Timeline | None) -> dict[str, Step]:
    """By the recorded call's id, the latest call that asked it again."""
    return {step.detail.request_headers[TURN_HEADER]: step for step in _questions(side)}


def _controls(turns: list[AskedTurn]) -> list[Answer]:
    return [turn.control for turn in turns if turn.control]


def _action(step: Step) -> list[tuple[str, str]]:
    """A reply's tool calls in one order and spelling. Any text is the same answer, but an empty reply is none."""
    calls = sorted((call.name, canonical(call.arguments)) for call in step.reply.calls)
    if not calls and step.reply.text.strip():
        return [("", "")]
    return calls


def _answer(step: Step, recorded: Step, settings: Settings) -> Answer:
    call = step.call
    same_action = same_tools = None
    if step.answered:
        ours, theirs = _action(step), _action(recorded)
        same_action = ours == theirs
        same_tools = [name for name, _ in ours] == [name for name, _ in theirs]
    return Answer(
        same_action=same_action,
        same_tools=same_tools,
        call_id=call.id,
        model=call.model,
        action=headline(step),
        text=step.reply.text,
        tool_calls=[CalledTool(use.call.name, use.call.arguments) for use in step.uses],
        error=None if step.answered else headline(step),
        input_tokens=call.input_tokens,
        cached_tokens=call.cached_tokens,
        output_tokens=call.output_tokens,
        total_ms=call.total_ms,
        cost=call_cost(call, settings),
    )


def _totals(session: Session, steps: list[Step], answers: Sequence[Answer], settings: Settings) -> Totals:
    calls = [step.call for step in steps]
    cost = cost_of(calls, settings)
    summary = summarize(session, calls, cost)
    is_offline = {call.source for call in calls} == {"offline"}  # its calls name a model that was never asked
    return Totals(
        session=session.name,
        id=session.id,
        models=[OFFLINE] if is_offline else summary.models,
        answered=sum(answer.error is None for answer in answers),
        same_action=sum(answer.same_action is True for answer in answers),
        same_tools=sum(answer.same_tools is True for answer in answers),
        input_tokens=summary.input_tokens,
        cached_tokens=summary.cached_tokens,
        output_tokens=summary.output_tokens,
        total_ms=summary.total_ms,
        cost=cost.without_estimate,
        pricing=cost,
    )


def _agreement(turns: list[AskedTurn]) -> Agreement | None:
    """McNemar's exact test: if the sides are alike, each is as likely to be the only one that matches on a turn."""
    both = [(turn.same_action, turn.control.same_action) for turn in turns if turn.control]
    pairs = [pair for pair in both if None not in pair]
    if not pairs:
        return None
    only_changed, only_control = pairs.count((True, False)), pairs.count((False, True))
    split = only_changed + only_control
    tail = sum(math.comb(split, fewer) for fewer in range(min(only_changed, only_control) + 1))
    alike = pairs.count((True, True))
    return Agreement(len(pairs), alike + only_changed, alike + only_control, round(min(2 * tail / 2**split, 1), 4))


def _warnings(recorded: Timeline, changed: Timeline, turns: list[AskedTurn]) -> Iterator[str]:
    if unasked := len(recorded.answered_turns) - len(turns):
        yield f"{counted(unasked, 'main turn')} of {len(recorded.answered_turns):,} went unasked"
    sides: dict[str, Sequence[Answer]] = {"the changed side": turns, "the control": _controls(turns)}
    for name, answers in sides.items():
        if errors := [answer.error for answer in answers if answer.error]:
            yield f"{name} got no answer on {counted(len(errors), 'turn')}; the last: {errors[-1]}"
    variant = variant_use(changed)
    if variant and variant.unmatched and changed.answered_turns:
        yield unmatched_warning(variant.unmatched)
    answers_by_turn = {turn: step for turn, step in _by_turn(changed).items() if step.answered}
    pairs = [(step, answers_by_turn[step.call.id]) for step in recorded.steps if step.call.id in answers_by_turn]
    if any(old.detail.sent.get("temperature") != new.detail.sent.get("temperature") for old, new in pairs):
        yield "the turns were asked at another temperature than the recorded one; --decoding changes that"
    if trimmed := [old.number for old, new in pairs if old.call.trimmed != new.call.trimmed]:
        yield f"tool results were trimmed otherwise than in the recording, at call {some_of(trimmed)}"
    yield from dict.fromkeys(caution.text for _, new in pairs for caution in new.detail.warnings)
