"""Tell a model of a tool call that was unrepairable, so that it can make it again.

With forced decoding the same request would bring the same mistake for ever.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from shims import fields
from shims.model import Message, Mistake, Part, Reply, Request, Text, ToolCall, ToolResult
from shims.notes import Notes
from shims.request.steps.step import Tap

_QUOTED_CHARACTERS = 2000
_UNSEEN = "[shimtap: a tool call that could not be read]"
_ACCEPTED = "[shimtap: this call is accepted, and its result comes later. Do not make it again.]"


@dataclass(frozen=True, slots=True)
class Correction:
    """A request step that appends the faulty reply and the error."""

    reply: Reply  # as far as the client got it
    mistake: Mistake
    is_native: bool = True  # it goes to the upstream that wrote the reply, which alone may have its reasoning state

    def __call__(self, request: Request, notes: Notes) -> Request:
        said: list[Part] = [*self.reply.parts]
        answers: list[Part] = [ToolResult(call.id, [Text(_ACCEPTED)]) for call in self.reply.message.calls]
        call = self.mistake.call
        if call and call.name:
            call_id = f"mistake_{len(request.messages)}"
            said.append(ToolCall(call_id, call.name, call.arguments, call.id, call.seal))
            answers.append(ToolResult(call_id, [Text(self._error())], is_error=True))
        else:
            said.append(Text(_shortened(self.mistake.written) or _UNSEEN))
            answers.append(Text(self._error()))
        turns = [Message("assistant", said, native=self.is_native), Message("user", answers)]
        return replace(request, messages=[*request.messages, *turns])

    def edit(self, tap: Tap, before: Request, after: Request) -> None:
        field = tap.dialect.history_field
        if isinstance(tap.doc.get(field), str):  # the user's words alone
            tap.doc[field] = tap.encode(after)[field]
            return
        # A history must open with a user's turn, so the new turns are written after a stand-in for all the others.
        added = [Message("user", [Text("...")]), *after.messages[len(before.messages) :]]
        _, *turns = tap.encode(Request(after.model, messages=added, tools=after.tools))[field]
        tap.doc[field] = [*fields.objects(tap.doc, field), *turns]

    def _error(self) -> str:
        written = f" You wrote:\n{_shortened(self.mistake.written)}" if self.mistake.written else ""
        return (
            f"Error: your tool call was not run, nor any after it, because {self.mistake.why}.{written}\n"
            "Make the call again, complete and as valid JSON."
        )


def _shortened(text: str) -> str:
    half = _QUOTED_CHARACTERS // 2
    return text if len(text) <= _QUOTED_CHARACTERS else f"{text[:half]} [...] {text[-half:]}"
