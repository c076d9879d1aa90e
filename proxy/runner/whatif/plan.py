"""The questions that `whatif` will ask, and what they are expected to cost."""

from dataclasses import dataclass
from itertools import starmap

from msgspec.structs import replace

from proxy.base.asked_again import Side
from proxy.base.errors import ShimtapError
from proxy.base.pricing import price_of
from proxy.base.records import CLIENT_REQUEST, Call
from proxy.base.settings import Settings
from proxy.relay.upstreams.routing import Destination
from proxy.reports.analysis.timeline import Step, Timeline
from proxy.reports.analysis.whatif.projection import as_if_live, resized_calls, without_edits, without_trims
from proxy.reports.analysis.whatif.sizes import Resizer, with_input
from proxy.reports.rendering.whatif import ExpectedCost
from proxy.runner.whatif.destinations import Destinations, destination_of, with_history_spelled_out
from proxy.store.archive import Archive, decode_request
from shims.model import Usage
from shims.registry import DIALECTS
from shims.tokens import part_tokens


@dataclass(frozen=True)
class Question:
    """One recorded turn, for one side."""

    side: Side
    step: Step
    settings: Settings
    destination: Destination
    usage: Usage  # as expected


def questions_for(archive: Archive, timeline: Timeline, destinations: Destinations, *, control: bool) -> list[Question]:
    """The sides take turns, so that they can be compared however early the asking ends."""
    turns = [step for step in timeline.answered_turns if step.length and step.detail.reply and not step.is_damaged]
    if not turns:
        raise ShimtapError(f"'{timeline.session.name}' has no answered main turn to ask again")
    expected: dict[Side, dict[str, Call]] = {
        "changed": _expected_when_changed(archive, timeline, destinations.settings),
        "control": {step.call.id: as_if_live(step) for step in turns},
    }
    questions = []
    for step in turns:
        sides: dict[Side, Settings] = {"changed": destinations.changed(step)}
        if control:
            sides["control"] = destinations.control(step)
        for side, settings in sides.items():
            if _names_its_history(archive, step):
                settings = with_history_spelled_out(settings, step.call)
            usage = expected[side][step.call.id].usage
            usage.output_tokens = usage.output_tokens or sum(map(part_tokens, step.reply.parts))
            questions.append(Question(side, step, settings, destination_of(settings, step.call), usage))
    return questions


def _expected_when_changed(archive: Archive, timeline: Timeline, settings: Settings) -> dict[str, Call]:
    """The expected calls by id. What was trimmed is sent again, as far as the settings' own window allows."""
    whole = without_trims(timeline)
    calls = {step.call.id: as_if_live(step) for step in whole.model_steps}
    if settings.variant:
        calls = resized_calls(whole, Resizer(settings.variant.edits), without_edits(archive, timeline))
    if window := settings.context_window:
        calls |= {key: with_input(call, window) for key, call in calls.items() if (call.input_tokens or 0) > window}
    return calls


def expected_costs(questions: list[Question]) -> list[ExpectedCost]:
    """For each side, model and upstream."""
    groups: dict[tuple[Side, str, str], list[Question]] = {}
    for question in questions:
        destination = question.destination
        groups.setdefault((question.side, destination.model, destination.upstream.name), []).append(question)
    return [_expected(*place, alike) for place, alike in groups.items()]


def _names_its_history(archive: Archive, step: Step) -> bool:
    if not DIALECTS[step.call.client_dialect].continuing:
        return False
    request = decode_request(step.call, archive.body(step.call, CLIENT_REQUEST))
    return bool(request and request.continues)


def _expected(side: Side, model: str, upstream: str, questions: list[Question]) -> ExpectedCost:
    total = sum((question.usage for question in questions), Usage())
    expected = ExpectedCost(side, model, upstream, len(questions), total.input_tokens or 0, total.output_tokens or 0)
    if questions[0].destination.upstream.offline:
        expected.cost = expected.uncached_cost = 0
    elif price := price_of(model, upstream, questions[0].settings):
        expected.relative = price.relative
        expected.cost = sum(price.cost(each.step.call, each.usage) for each in questions)
        uncached = [(each.step.call, replace(each.usage, cached_tokens=0)) for each in questions]
        expected.uncached_cost = sum(starmap(price.cost, uncached))
    return expected
