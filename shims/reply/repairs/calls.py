"""Repair a tool call's name and arguments, and tell a call that is cut off from one that is wrong."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from shims.errors.mistakes import HIDDEN_ERROR, UNFINISHED, mistake_in
from shims.jsonio import canonical, dumps_text, parse_object
from shims.model import Content, End, Failure, Mistake, Request, ToolCall, Usage
from shims.notes import Notes
from shims.reply.repairs.loose_json import loose_arguments
from shims.reply.repairs.names import tool_meant
from shims.reply.repairs.value_types import TypeRepairer


@dataclass(frozen=True, slots=True)
class Limits:
    """What can have stopped the model in mid-call."""

    output_cap: int | None = None
    window: int | None = None

    def reached_by(self, usage: Usage | None) -> bool:
        if usage is None:
            return False
        at_cap = self.output_cap is not None and (usage.output_tokens or 0) >= self.output_cap
        return at_cap or (self.window is not None and usage.total_tokens >= self.window)


class CallRepairs:
    """An event filter. A call whose arguments are not plain JSON waits, with all after it, for the reply's end.

    A call that the server could not parse never gets here. The failure that comes in its place is made a mistake.
    """

    def __init__(
        self,
        request: Request,
        notes: Notes,
        *,
        limits: Limits,
        wants_integers: bool,
        accepted: Iterable[ToolCall],
        hides_errors: bool,
    ) -> None:
        self._schemas = {tool.name: tool.schema for tool in request.tools}
        self._repairers: dict[str, TypeRepairer] = {}  # of the tools that have been called
        self._request = request
        self._hides_errors = hides_errors
        self._notes = notes
        self._limits = limits
        self._wants_integers = wants_integers
        self._accepted = {(call.name, canonical(call.arguments)) for call in accepted}
        self._seen: set[tuple[str, str, str]] = set()
        self._waiting: list[Content] = []

    def feed(self, events: list[Content]) -> list[Content]:
        passed: list[Content] = []
        for event in events:
            if self._waiting or (type(event) is ToolCall and not _is_plain(event)):
                self._waiting.append(event)
            elif type(event) is ToolCall:
                passed += self._repaired(event)
            else:
                passed.append(event)
        return passed

    def close(self, end: End) -> tuple[list[Content], End]:
        if end.failure and not end.mistake and (mistake := self._mistake_in(end.failure)):
            end = end.with_mistake(mistake)
        events: list[Content] = []
        for event in self._waiting:
            if not isinstance(event, ToolCall):
                events.append(event)
            elif _is_plain(event):
                events += self._repaired(event)
            elif event is self._waiting[-1] and self._limits.reached_by(end.usage):
                self._notes.repair(f"the call of {event.name} was cut off at the model's limit, so it is a length stop")
                return events, replace(end, stop="length")
            elif readable := self._readable(event):
                events += self._repaired(readable)
            else:  # later calls may depend on this one, so they are not run either
                why = "its arguments are not one valid JSON object" if event.name else "it names no tool"
                return events, end.with_mistake(Mistake(why, event.arguments, replace(event, arguments="{}")))
        return events, end

    def _mistake_in(self, failure: Failure) -> Mistake | None:
        if self._hides_errors and failure.code == UNFINISHED:
            failure = replace(failure, code=HIDDEN_ERROR)
        return mistake_in(failure, self._request, bare_errors=self._hides_errors)

    def _readable(self, call: ToolCall) -> ToolCall | None:
        if not call.name:
            return None
        if call.arguments.strip() in ("", "null"):
            return replace(call, arguments="{}")
        arguments = loose_arguments(call.arguments)
        if arguments is None:
            return None
        self._notes.repair(f"the arguments of {call.name} were not quite JSON")
        return replace(call, arguments=dumps_text(arguments))

    def _repaired(self, call: ToolCall) -> list[Content]:
        if self._is_repeat(call):
            self._notes.repair(f"the call of {call.name} came twice under one id, and is passed on once")
            return []
        call = self._fitted_to_tool(call)
        if self._accepted and (call.name, canonical(call.arguments)) in self._accepted:
            self._notes.add("dropped", f"a call of {call.name} that the model had already made in this reply")
            return []
        return [call]

    def _fitted_to_tool(self, call: ToolCall) -> ToolCall:
        name = tool_meant(call.name, self._schemas)
        if name is None:  # the agent tells the model that it has no such tool
            return call
        if name != call.name:
            self._notes.repair(f"the tool's name from {call.name!r} to {name}")
        if name not in self._repairers:
            self._repairers[name] = TypeRepairer(self._schemas[name], wants_integers=self._wants_integers)
        arguments, changes = self._repairers[name].repaired(parse_object(call.arguments) or {})
        if not changes:
            return replace(call, name=name)
        self._notes.repair(f"in the call of {name}, by its schema: {changes}")
        return replace(call, name=name, arguments=dumps_text(arguments))

    def _is_repeat(self, call: ToolCall) -> bool:
        """Some servers give every call the same id, so the rest must be the same too."""
        key = (call.id, call.name, canonical(call.arguments))
        is_repeat = bool(call.id) and key in self._seen
        self._seen.add(key)
        return is_repeat


def _is_plain(call: ToolCall) -> bool:
    return bool(call.name) and parse_object(call.arguments) is not None
