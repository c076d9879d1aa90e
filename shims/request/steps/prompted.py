"""Tools for a model that has no tool calling: schemas go into the system prompt, and calls and results become text."""

from itertools import groupby

from msgspec.structs import replace

from shims.fitting.fit import arguments_object, flagged_text
from shims.jsonio import dumps_text
from shims.model import Message, Part, Request, Text, Tool, ToolCall, ToolResult
from shims.notes import Notes
from shims.request.steps.step import Tap

CALL_TAG = "<tool_call>"

_RESULT_TAG = "<tool_response>"
_INSTRUCTIONS = """# Tools

You can use these tools. Each line gives one, with the JSON Schema of its arguments:
{tools}

To use a tool, write the call in exactly this form, with no code fence round it:
<tool_call>
{{"name": "TOOL_NAME", "arguments": {{"ARGUMENT": "VALUE"}}}}
</tool_call>
Write one such block for each call, and then stop. The results come in the next message, in <tool_response> tags. \
When you need no tool, answer in plain text."""


class ToolsAsText:
    """A request step. The `TextCalls` filter reads the reply."""

    def __call__(self, request: Request, notes: Notes) -> Request:
        notes.add("added", "tools as text: their schemas in the system prompt, and earlier calls and results in words")
        for name in request.hosted_tools if request.tools else ():
            notes.add("dropped", f"hosted tool {name}")
        instructions = _instructions(request)
        return replace(
            request,
            system=[*request.system, *instructions],
            messages=_as_text(request.messages, notes),
            tools=[],
            hosted_tools=[] if request.tools else request.hosted_tools,
            tool_choice=None,
            stop=[*request.stop, _RESULT_TAG] if instructions else request.stop,  # or the model invents the result too
        )

    def edit(self, tap: Tap, before: Request, after: Request) -> None:
        """Nearly every turn changes, so the conversation is written anew among the client's own settings."""
        tap.dialect.replace_conversation(tap.doc, tap.encode(after))


def _instructions(request: Request) -> list[str]:
    choice = request.tool_choice
    tools = [tool for tool in request.tools if not (choice and choice.names) or tool.name in choice.names]
    if not tools or (choice and choice.mode == "none"):
        return []
    text = _INSTRUCTIONS.format(tools="\n".join(map(_definition, tools)))
    if choice and choice.mode == "required":
        text += " This time you must use a tool."
    if request.parallel_calls is False:
        text += " Make one call at a time."
    return [text]


def _definition(tool: Tool) -> str:
    return dumps_text({"name": tool.name, "description": tool.description, "parameters": tool.schema})


def _as_text(messages: list[Message], notes: Notes) -> list[Message]:
    written: list[Message] = []
    calls: list[ToolCall] = []
    for is_model, run in groupby(messages, lambda message: message.role == "assistant"):
        turns = list(run)
        if is_model:
            calls = [call for turn in turns for call in turn.calls]
            written += [_model_turn(turn, notes) for turn in turns]
        else:
            written += _other_turns(turns, calls)
    return written


def _model_turn(turn: Message, notes: Notes) -> Message:
    parts: list[Part] = []
    for part in turn.parts:
        if isinstance(part, ToolCall):
            part = _call_text(part, notes, after_text=any(isinstance(each, Text) for each in parts))
        parts.append(part)
    return replace(turn, parts=parts)


def _other_turns(turns: list[Message], calls: list[ToolCall]) -> list[Message]:
    """The turns between two replies, as text. Results are sorted, since only their order ties them to calls."""
    order = {call.id: position for position, call in enumerate(calls)}
    results = [result for turn in turns for result in turn.results]
    results.sort(key=lambda result: order.get(result.call_id, len(order)))
    answers: list[Part] = []
    for result in results:
        answers += [_result_text(result), *result.media]
    rest = [replace(turn, parts=[part for part in turn.parts if not isinstance(part, ToolResult)]) for turn in turns]
    return [turn for turn in (Message("user", answers), *rest) if turn.parts]


def _call_text(call: ToolCall, notes: Notes, *, after_text: bool) -> Text:
    gap = "\n" if after_text else ""
    body = f'{{"name": {dumps_text(call.name)}, "arguments": {dumps_text(arguments_object(call, notes))}}}'
    return Text(f"{gap}{CALL_TAG}\n{body}\n</tool_call>")


def _result_text(result: ToolResult) -> Text:
    return Text(f"{_RESULT_TAG}\n{flagged_text(result)}\n</tool_response>")
