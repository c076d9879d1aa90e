"""What a session would have cost with a variant's edits, if the model had done just the same. No model is asked."""

from collections.abc import Iterator
from dataclasses import dataclass
from dataclasses import replace as copy_with
from typing import TypeVar

from msgspec.structs import replace

from proxy.agents import AGENTS
from proxy.agents.editing import EDITED_PURPOSES, never_edited, with_edits
from proxy.base.pricing import call_price, check_priced, is_billed
from proxy.base.records import CLIENT_REQUEST, Call
from proxy.base.settings import Settings
from proxy.base.variant import Variant
from proxy.base.wording import counted, listed, some_of
from proxy.reports.analysis.session.cost import Cost, cost_of, no_price_warning, unpriced_models
from proxy.reports.analysis.timeline import Step, Timeline, read_timeline
from proxy.reports.analysis.whatif.sizes import Resizer, with_input
from proxy.store.archive import Archive
from shims.model import Request, Usage
from shims.request.edits.edits import Edits

ASSUMES = (
    "This assumes the same actions: the same calls, replies and tool results, with the cache hit in the same places. "
    "A model that is told something else may act otherwise, and only a rerun shows that."
)

_Amount = TypeVar("_Amount", int, float)


@dataclass
class Spending:
    input_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    cost: float | None
    pricing: Cost  # the cost or an estimate of it, with its caveats


@dataclass
class Projection:
    session: str
    variant: str
    priced_as: str | None
    recorded: Spending
    changed: Spending
    saved_input_tokens: int | None  # below 0 if the variant adds more than it saves
    saved_cost: float | None
    matched: list[str]  # the labels of the edits that changed something
    unmatched: list[str]
    not_projected: list[str]  # the variant's keys whose effect only a rerun can show
    assumes: str
    warnings: list[str]


def project(
    timeline: Timeline,
    variant: Variant,
    settings: Settings,
    price_as: str | None = None,
    unedited: Timeline | None = None,
) -> Projection:
    """The edits are made on top of any that the session ran with; or, given `unedited`, in place of those."""
    check_priced(price_as, settings)
    resizer = Resizer(variant.edits)
    steps = timeline.model_steps
    before = [as_if_live(step) for step in steps]
    resized = resized_calls(timeline, resizer, unedited)
    after = [_with_its_bill(resized[call.id], call, settings) for call in before]
    is_counted = all(step.call.input_tokens is not None for step in steps if step.answered)
    lost_bills = [
        old for old, new in zip(before, after, strict=True) if is_billed(old, price_as) and not is_billed(new, price_as)
    ]
    recorded = _spending(before, settings, price_as, has_cost=is_counted)
    changed = _spending(after, settings, price_as, has_cost=is_counted and not lost_bills)
    labels = variant.edits.labels
    unmatched = [label for label in labels if label not in resizer.matched]

    warnings = [
        *_about_the_variant(variant, unmatched, timeline, unedited),
        *_about_the_session(steps),
        *subscription_warnings([timeline], variant.edits),
    ]
    unpriced = {*unpriced_models(after, settings, price_as), *(call.model or "unnamed" for call in lost_bills)}
    if unpriced:
        warnings.append(no_price_warning(sorted(unpriced)))
    return Projection(
        session=timeline.session.name,
        variant=variant.name,
        priced_as=price_as,
        recorded=recorded,
        changed=changed,
        saved_input_tokens=_saved(recorded.input_tokens, changed.input_tokens),
        saved_cost=_saved(recorded.cost, changed.cost),
        matched=[label for label in labels if label in resizer.matched],
        unmatched=unmatched,
        not_projected=launch_keys(variant, timeline.session.agent),
        assumes=ASSUMES,
        warnings=warnings,
    )


def _saved(before: _Amount | None, after: _Amount | None) -> _Amount | None:
    if before is None or after is None:
        return None
    return round(before - after, 8)


def resized_calls(timeline: Timeline, resizer: Resizer, unedited: Timeline | None) -> dict[str, Call]:
    """By id, each model call with the counts that it would have had."""
    written = {step.call.id: step for step in unedited.steps if step.length} if unedited else {}
    return {
        step.call.id: resizer.resized(step, as_if_live(step), written.get(step.call.id))
        for step in timeline.model_steps
    }


def as_if_live(step: Step) -> Call:
    """A replayed or offline call cost nothing, but would have.

    Its input is estimated if it has no count, or only the recording's count of other text.
    """
    call = step.call
    if call.source == "local":
        return call
    if step.has_other_text or (call.input_tokens is None and step.answered):
        call = with_input(call, round(sum(step.estimates.values()) * step.scale))
    return replace(call, source="live")


def without_trims(timeline: Timeline) -> Timeline:
    """The session as a model with room for all of it would have got it."""

    def whole(step: Step) -> Step:
        if not step.call.trimmed:
            return step
        call = replace(step.call, trimmed=0)
        if call.input_tokens:
            restored = sum(saved for _, saved in step.trimmed)
            call = with_input(call, call.input_tokens + round(restored * step.scale))
        return copy_with(step, call=call)

    return copy_with(timeline, steps=list(map(whole, timeline.steps)))


def _with_its_bill(changed: Call, recorded: Call, settings: Settings) -> Call:
    """What a provider billed would change as the price of the tokens does. With no price, it is unknown."""
    if not recorded.billed_cost or changed.usage == recorded.usage:
        return changed
    price = call_price(recorded, settings)
    if price is None or not price.cost(recorded):
        return replace(changed, billed_cost=None)
    return replace(changed, billed_cost=recorded.billed_cost * price.cost(changed) / price.cost(recorded))


class _AgentsOwnRequests(Archive):
    def request_body(self, call: Call) -> bytes | None:
        return self.body(call, CLIENT_REQUEST)


def without_edits(archive: Archive, timeline: Timeline) -> Timeline | None:
    """The session as its agent wrote it, if that is not what its model got."""
    if not any(note.kind == "edited" for step in timeline.steps for note in step.detail.notes):
        return None
    return read_timeline(_AgentsOwnRequests(archive.database), timeline.session)


def launch_keys(variant: Variant, agent: str | None) -> list[str]:
    """The variant's keys that change the agent itself, and not its requests."""
    keys = {"files": variant.files, "env": variant.env_for(agent), "args": variant.args_for(agent)}
    return [key for key, value in keys.items() if value]


def launch_keys_warning(keys: list[str]) -> str:
    return f"the variant's {listed(keys)} cannot be projected from a recording; only a real run shows their effect"


def unmatched_warning(labels: list[str]) -> str:
    return f"these edits matched nothing: {', '.join(labels)}"


def subscription_warnings(timelines: list[Timeline], edits: Edits) -> list[str]:
    """One for each agent that used a subscription."""
    calls = [step.call for timeline in timelines for step in timeline.model_steps]
    agents = dict.fromkeys(call.agent or "" for call in calls if call.login == "subscription")
    return [f"these edits need an API key, since {never_edited(AGENTS.get(agent), edits)}" for agent in agents]


def _spending(calls: list[Call], settings: Settings, price_as: str | None, *, has_cost: bool) -> Spending:
    usage = sum((call.usage for call in calls), Usage())
    cost = cost_of(calls, settings, price_as) if has_cost and usage.total_tokens else Cost()
    counts = (usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens, usage.output_tokens)
    return Spending(*counts, cost.without_estimate, cost)


def _about_the_variant(
    variant: Variant, unmatched: list[str], timeline: Timeline, unedited: Timeline | None
) -> Iterator[str]:
    if keys := launch_keys(variant, timeline.session.agent):
        yield launch_keys_warning(keys)
    if unmatched:
        yield unmatched_warning(unmatched)
    if lost := _called_but_dropped(timeline, variant.edits):
        yield f"the session called {some_of(lost)}, which the variant drops, so its actions could not be the same"
    own = timeline.session.variant
    if unedited and own:
        yield f"the session ran with the variant {own.name}, and these edits are made in place of that one's"


def _called_but_dropped(timeline: Timeline, edits: Edits) -> list[str]:
    turns = [step for step in timeline.steps if step.call.purpose in EDITED_PURPOSES]
    called = {use.call.name for step in turns for use in step.uses}
    preambles = {step.preamble for step in turns}
    tools = [tool for preamble in preambles for tool in preamble.tools if tool.name in called]
    edited, _ = with_edits(Request("", tools=tools), timeline.session.agent, edits)
    return sorted({tool.name for tool in tools if tool not in edited.tools})


def _about_the_session(steps: list[Step]) -> Iterator[str]:
    if any(step.call.source in ("replay", "offline") for step in steps):
        yield "replayed and offline calls cost nothing, and are priced here as if their model had answered"
    if any(step.has_other_text for step in steps):
        yield "it was replayed with changed text, so its input is estimated from the recording's counts"
    if uncounted := sum(step.answered and step.call.input_tokens is None for step in steps):
        yield f"the upstream gave no counts for {counted(uncounted, 'call')}, so the input is an estimate, with no cost"
    if any(step.call.trimmed for step in steps):
        yield "tool results were trimmed to fit the window; with more room fewer would be, and the saving is smaller"
    if any(step.call.purpose == "compaction" for step in steps):
        yield "compactions are counted where they happened, though a smaller context would put them off"
    if damaged := sum(step.is_damaged for step in steps):
        yield f"{counted(damaged, 'call')} could not be read from the store, and may be counted as recorded"
