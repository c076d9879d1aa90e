"""Put back what a client left out when it echoed an earlier reply.

Most clients cannot carry another vendor's reasoning state, and some drop ids. The record of the reply has all of it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from shims.model import Content, Message, Part, Reasoning, Request, Text, ToolCall


@dataclass(frozen=True, slots=True)
class EarlierReply:
    issuer: str  # who can read its reasoning state
    parts: list[Content]


EarlierReplies = Mapping[int, EarlierReply]  # by the position of the assistant message that echoes each


def restored(request: Request, earlier: EarlierReplies, issuer: str) -> Request:
    """The request with this issuer's own reasoning state and ids put back into its turns."""
    messages = list(request.messages)
    for position, reply in earlier.items():
        if reply.issuer == issuer:
            messages[position] = Message("assistant", _rejoined(reply.parts, messages[position]), native=True)
    return replace(request, messages=messages)


def foreign_state(request: Request, earlier: EarlierReplies, issuer: str) -> set[str]:
    """The reasoning state in the request that someone else issued."""
    foreign = (request.messages[position] for position, reply in earlier.items() if reply.issuer != issuer)
    return {state.data or state.id for message in foreign for state in message.seals}


def _rejoined(recorded: list[Content], echoed: Message) -> list[Part]:
    """The client has the last word on text and calls; the record supplies the reasoning, its state and the order."""
    recorded_text = "".join([part.text for part in recorded if isinstance(part, Text)])
    same_text = recorded_text.strip() == echoed.text.strip()
    from_record = (Reasoning, Text) if same_text else (Reasoning,)
    said: list[Part] = [part for part in echoed.parts if not isinstance(part, (ToolCall, *from_record))]
    calls = echoed.calls
    recorded_ids = {part.id for part in recorded if isinstance(part, ToolCall)}
    parts: list[Part] = []
    for part in recorded:
        if isinstance(part, from_record):
            parts.append(part)
        elif not isinstance(part, ToolCall):
            parts += said
            said = []
        elif call := _echo_of(part, calls, recorded_ids):
            calls.remove(call)
            parts.append(replace(call, upstream_id=part.upstream_id, seal=part.seal))
    return [*parts, *said, *calls]


def _echo_of(recorded: ToolCall, echoed: list[ToolCall], recorded_ids: set[str]) -> ToolCall | None:
    """The call with the same id, or else the first of the same name whose id the client made up."""
    for call in echoed:
        if call.id == recorded.id:
            return call
    return next((call for call in echoed if call.name == recorded.name and call.id not in recorded_ids), None)
