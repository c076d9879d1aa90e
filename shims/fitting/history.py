"""Shape a conversation so that any upstream accepts it, as a fold over its messages.

User and assistant turns come to alternate, starting with the user. Each tool call is answered at the head of the next
turn, in call order. Ids are unique, and ids and names keep to the upstream's alphabet. Each decision looks only at what
came before it, so a longer history never changes how a shorter one was written.
"""

import re
from copy import copy

from msgspec.structs import replace

from shims.fitting.tool_names import ToolNames
from shims.ids import digest
from shims.model import Media, Message, Part, Reasoning, Text, ToolCall, ToolResult, with_own_last
from shims.notes import Notes
from shims.profile import Profile

_PLAIN_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")  # Anthropic's alphabet and OpenAI's length


def _says_something(part: Part) -> bool:
    return not part.text.isspace() if isinstance(part, Text) else isinstance(part, ToolCall | Media)


class History:
    def __init__(self, names: ToolNames, profile: Profile) -> None:
        self.names = names
        self._id_length = profile.id_length
        self.notes = Notes()
        self.turns: list[Message] = []
        self._ids: set[str] = set()
        self._waiting: list[tuple[str, ToolCall]] = []  # the client's id, and the fitted call
        self._said: list[Part] = []  # by the user and by tools, since the last assistant turn

    def copy(self) -> "History":
        twin = copy(self)
        twin.names = self.names.copy()
        twin.notes = self.notes.copy()
        twin.turns = with_own_last(self.turns)
        twin._ids = set(self._ids)
        twin._waiting = list(self._waiting)
        twin._said = list(self._said)
        return twin

    def add(self, messages: list[Message]) -> None:
        """The last of the turns is now the assistant's, and may still grow. Those before it are final."""
        for message in messages:
            parts = [part for part in message.parts if not isinstance(part, Text) or part.text]
            if message.role != "assistant":
                if message.role == "system":  # hoisting it would change the cached prefix
                    self.notes.add("repaired", "system text in mid-conversation sent as user text, in place")
                self._said += parts
            elif any(map(_says_something, parts)):
                self._close_user_turn()
                self._add_assistant_turn(parts, message.native)
            else:
                self.notes.add("dropped", "an earlier assistant turn with neither text nor tool calls")

    def close(self) -> None:
        self._close_user_turn()

    def _add_assistant_turn(self, parts: list[Part], native: bool) -> None:
        fitted: list[Part] = []
        for part in parts:
            if isinstance(part, ToolCall):
                name = self.names.fitted(part.name, self.notes)
                call = ToolCall(self._id(part), name, part.arguments, part.upstream_id, part.seal)
                self._waiting.append((part.id, call))
                part = call
            if not native and isinstance(part, (ToolCall, Reasoning)) and part.seal:
                self.notes.add("dropped", "reasoning state that this upstream did not issue")
                part = replace(part, seal=None)
            fitted.append(part)
        if self.turns[-1].role == "assistant":
            self.turns[-1].parts += fitted
        else:
            self.turns.append(Message("assistant", fitted, native))

    def _id(self, call: ToolCall) -> str:
        """The upstream's own id if it is still unique, else the client's, else a hash of that and the position."""
        if call.upstream_id and call.upstream_id not in self._ids:
            chosen = call.upstream_id
        elif call.id not in self._ids and self._acceptable(call.id):
            chosen = call.id
        else:
            hashed = digest(f"{call.id}:{len(self._ids)}", self._id_length or 24)
            chosen = hashed if self._id_length else f"call_{hashed}"
            self.notes.add("renamed", "tool-call ids that are repeated or that the upstream would refuse")
        self._ids.add(chosen)
        return chosen

    def _acceptable(self, call_id: str) -> bool:
        if self._id_length:
            return len(call_id) == self._id_length and call_id.isascii() and call_id.isalnum()
        return _PLAIN_ID.fullmatch(call_id) is not None

    def _close_user_turn(self) -> None:
        open_calls: dict[str, list[ToolCall]] = {}
        for client_id, call in self._waiting:
            open_calls.setdefault(client_id, []).append(call)
        answers: dict[str, ToolResult] = {}
        rest: list[Part] = []
        for part in self._said:
            if not isinstance(part, ToolResult):
                rest.append(part)
            elif open_calls.get(part.call_id):
                call = open_calls[part.call_id].pop(0)
                answers[call.id] = ToolResult(call.id, part.content, part.is_error, call.name)
            else:
                self.notes.add("repaired", "a tool result that answers no call is sent as text")
                rest += [Text(f"[Result of {part.name or 'an earlier tool call'}]\n{part.text}"), *part.media]
        parts: list[Part] = [*(answers.get(call.id) or self._no_result(call) for _, call in self._waiting), *rest]
        if not parts and not self.turns:
            self.notes.add("added", "an opening user turn, since the conversation had none")
            parts = [Text("[shimtap: the conversation begins]")]
        if parts:
            self.turns.append(Message("user", parts))
        self._waiting = []
        self._said = []

    def _no_result(self, call: ToolCall) -> ToolResult:
        self.notes.add("added", "a placeholder result for a tool call that had none")
        return ToolResult(call.id, [Text("[shimtap: the client sent no result for this call]")], name=call.name)
