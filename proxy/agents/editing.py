"""A variant's edits for one agent: where its context lies, and which of its own settings do the same."""

from functools import partial

from proxy.agents import quirks_of
from proxy.agents.agent import Agent
from proxy.agents.blocks import outer_spans
from proxy.agents.sections import passages_in
from proxy.base.records import Purpose
from shims.model import Request
from shims.notes import Notes
from shims.request.edits.applying import edited_request
from shims.request.edits.editor import Finders, Span
from shims.request.edits.edits import Edits, matched

EDITED_PURPOSES: tuple[Purpose, ...] = ("main", "subagent")


def finders_for(agent: str | None) -> Finders:
    quirks = quirks_of(agent)

    def deferred_tools(text: str) -> dict[Span, str]:
        return {(entry.start, entry.end): entry.name for entry in passages_in(quirks.deferred_tools, text)}

    return Finders(partial(outer_spans, quirks.injected, keep_quoted=True), deferred_tools)


def with_edits(request: Request, agent: str | None, edits: Edits) -> tuple[Request, list[str]]:
    """What the model would get of a call with one of `EDITED_PURPOSES`, and the labels of the edits that matched."""
    notes = Notes()
    edited = edited_request(request, edits, finders_for(agent), notes)
    return edited, matched(edits.labels, notes)


def never_edited(agent: Agent | None, edits: Edits) -> str:
    """What to tell a user with a subscription, who can make some of the changes in the agent itself."""
    rule = "a subscription's traffic is never edited"
    if agent is None:
        return rule
    own = [f"for {key}, {setting}" for key, setting in agent.own_edits.items() if getattr(edits, key)]
    if not own:
        return rule
    return f"{rule}. {agent.title} has its own settings, which a variant's `args` and `env` can give: {'; '.join(own)}"
