"""From the settings and what is known of a model to a policy, and from a policy to the call that is sent."""

from dataclasses import replace
from typing import Literal

import msgspec

from proxy.base.settings import Settings
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.policy import Policy
from proxy.relay.upstreams.routing import Destination
from proxy.relay.upstreams.server_facts import ServerFacts
from shims.errors.workarounds.candidate import CandidateRequest
from shims.errors.workarounds.changes import PromptedTools, TrimTo, Without, Workarounds, adapted, other_dialect
from shims.fitting.fit import Untranslatable
from shims.profile import Feature
from shims.registry import DIALECTS
from shims.request.steps.prompted import ToolsAsText
from shims.request.steps.step import RequestStep
from shims.request.steps.trim import Trim, plan_trim

_MARGIN = 0.9  # for a tokenizer that counts more than our estimate. Denser text shows itself, and lowers the budget


def decide(settings: Settings, call: ModelCall, facts: ServerFacts) -> Policy:
    """A policy depends on the call as it came. No later change to the call switches anything on."""
    if not call.understood:
        return Policy(facts.window, facts.output_cap)
    is_chosen = call.is_on_chosen_model
    return Policy(
        window=facts.window,
        output_cap=facts.output_cap,
        tool_calls=_tool_calls(settings, facts, is_chosen=is_chosen),
        repairs=settings.repair == "on" and (is_chosen or settings.tool_calls == "prompted"),
        trims=_trims(settings, call),
        server=facts.server,
    )


def _tool_calls(settings: Settings, facts: ServerFacts, *, is_chosen: bool) -> Literal["native", "prompted", "auto"]:
    if settings.tool_calls != "auto":
        return settings.tool_calls
    if not is_chosen:
        return "native"
    return "prompted" if facts.takes_tools is False else "auto"


def _trims(settings: Settings, call: ModelCall) -> bool:
    if call.request.continues:  # the upstream holds the earlier turns
        return False
    if settings.on_overflow:
        return settings.on_overflow == "trim"
    agent = call.caller.agent
    return bool(agent and agent.dies_on_overflow and call.destination.upstream.is_named)


def as_sent(call: ModelCall, policy: Policy, workarounds: Workarounds) -> ModelCall:
    steps = _steps(call, policy, workarounds)
    if not (steps or workarounds or policy.output_cap or policy.server.drops_references):
        return call
    return replace(call, destination=_destination(call, policy, workarounds), steps=steps)


def as_candidate(call: ModelCall, policy: Policy, workarounds: Workarounds) -> CandidateRequest | None:
    """`as_sent` in the form that the search for a workaround reads, or None if the call cannot be sent so."""
    sent = as_sent(call, policy, workarounds)
    try:
        outgoing = sent.outgoing
    except Untranslatable:
        return None
    return CandidateRequest(
        request=sent.after_steps,
        model=sent.destination.model,
        body=outgoing.body,
        profile=sent.destination.profile,
        refusals=sent.destination.upstream.dialect.refusals,
        is_tap=sent.is_tap,
        sampling=outgoing.sampling,
        forced=sent.forced,
    )


def trimmed_results(sent: ModelCall) -> int:
    return sum(len(step.results) for step in sent.steps if isinstance(step, Trim))


def has_tools_as_text(sent: ModelCall) -> bool:
    return any(isinstance(step, ToolsAsText) for step in sent.steps)


def trim_budget(call: ModelCall, policy: Policy, workarounds: Workarounds) -> int | None:
    """The tokens, by our estimate, that the request is trimmed to."""
    changes = (workaround.change for workaround in workarounds)
    budgets = [change.tokens for change in changes if isinstance(change, TrimTo) and change.window == policy.window]
    if policy.window:
        budgets.append(int(room_for_input(call, policy.window) * _MARGIN))
    return min(budgets, default=None)


def room_for_input(call: ModelCall, window: int) -> int:
    """The window, less some tokens for the reply."""
    return window - min(call.request.max_tokens or window // 8, window // 4)


def _steps(call: ModelCall, policy: Policy, workarounds: Workarounds) -> tuple[RequestStep, ...]:
    """A trim comes first, since it is planned on the request as it came. Tools as text are last, to cover the rest."""
    steps: list[RequestStep] = []
    if policy.trims and (budget := trim_budget(call, policy, workarounds)) is not None:
        trim = plan_trim(call.request, budget)
        if trim.results:
            steps.append(trim)
    steps += call.corrections
    if _wants_tools_as_text(call, policy, workarounds):
        steps.append(ToolsAsText())
    return tuple(steps)


def _wants_tools_as_text(call: ModelCall, policy: Policy, workarounds: Workarounds) -> bool:
    has_switched = policy.tool_calls == "auto" and any(isinstance(each.change, PromptedTools) for each in workarounds)
    if not (has_switched or policy.tool_calls == "prompted"):
        return False
    return bool(call.request.tools) or any(message.calls for message in call.request.messages)


def _destination(call: ModelCall, policy: Policy, workarounds: Workarounds) -> Destination:
    upstream, profile = call.destination.upstream, call.destination.profile
    dialect = other_dialect(workarounds)
    if dialect and not upstream.dialect_is_named:
        upstream = replace(upstream, dialect=DIALECTS[dialect])
    if policy.output_cap and not profile.max_output_tokens:
        profile = msgspec.structs.replace(profile, max_output_tokens=policy.output_cap)
    if policy.server.drops_references:
        profile = Without(Feature.REFERENCES).applied(profile)
    profile = adapted(profile, workarounds)
    if not call.understood or call.request.continues or call.request.provider_state:
        profile = msgspec.structs.replace(profile, translate=False)
    return replace(call.destination, upstream=upstream, profile=profile)
