"""Repair a model's mistakes, where only one reading of them is possible. A healthy reply passes unchanged.

Each kind of mistake has an event filter, or a function that one calls. Each repair goes through `Notes.repair`, which
counts it. An unrepairable call ends the reply with a `Mistake`, which the relay tells to the model. Mistakes in the
wire format itself, such as odd fragments, are met by a forgiving `Reader`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from shims.model import Request, ToolCall
from shims.reply.pipes.pipe import FilterFactory
from shims.reply.repairs.asked_json import AskedJson
from shims.reply.repairs.calls import CallRepairs, Limits
from shims.reply.repairs.text_calls import TextCalls


@dataclass(frozen=True, slots=True)
class RepairContext:
    """What the repairs of one reply must know, beside its request."""

    limits: Limits = field(default_factory=Limits)
    calls_are_text: bool = False  # the model was asked to write them so
    wants_integers: bool = False
    accepted: Sequence[ToolCall] = ()  # calls that the client already has, from before a correction
    hides_errors: bool = False  # the server ends a stream in silence when it cannot parse a call, as Ollama does


def repairs_for(request: Request, given: RepairContext) -> list[FilterFactory]:
    filters: list[FilterFactory] = []
    if request.tools:
        filters.append(partial(TextCalls, limits=given.limits, expected=given.calls_are_text))
    filters.append(
        partial(
            CallRepairs,
            limits=given.limits,
            wants_integers=given.wants_integers,
            accepted=given.accepted,
            hides_errors=given.hides_errors,
        )
    )
    if request.output:
        filters.append(AskedJson)
    return filters
