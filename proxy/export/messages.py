"""A session as a data set: one line for each conversation, in OpenAI's chat form.

Every request repeats its conversation. So a conversation is an answered request that no later one goes on from, with
its reply. A subagent, a compaction or any other rewriting of the history therefore begins another line, and each line
holds just what the model had before it when it wrote its last reply.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile

from msgspec.structs import replace

from proxy.base.errors import NothingToExport
from proxy.base.records import Session
from proxy.export.reading import Reading, built_in_id, flat_text, reasoning_in
from proxy.export.verdict import verdict_of
from proxy.reports.analysis.call.report import chat_tool_calls, chat_tools
from proxy.reports.analysis.timeline import Step, shared_length
from proxy.store.rope import RopeRecord
from shims.fields import present
from shims.jsonio import dumps_text, parse_object
from shims.model import Json, Message, Request, Text, Tool, ToolCall, ToolResult

_FEW_SESSIONS = 20  # as a rule, these fit the 10 MB that `datasets` reads first


def conversation_lines(session: Session, records: Iterable[RopeRecord]) -> Iterator[bytes]:
    reading = Reading(records)
    verdict = verdict_of(session, (step.detail for step in reading.steps))
    last_turns = _last_turns(reading.steps)
    if not last_turns:
        raise NothingToExport(f"{session.name} has no answered turn, and a conversation needs one")
    for step in last_turns:
        if not (request := reading.request(step.call)):
            continue
        request = _with_reply(request, step)
        line = {
            "messages": _chat_messages(request),
            "tools": chat_tools(request.tools),
            "session": session.name,
            "tags": session.tags,
            "verdict": verdict,
            "purpose": step.call.purpose,
            "agent": step.call.agent or "unknown",
            "model": step.call.model or request.model,
        }
        yield json.dumps(line, ensure_ascii=False).encode(errors="replace") + b"\n"


def varied_first(sessions: list[Session]) -> list[Session]:
    """Arrow takes each column's type from the start of a large file, so one session of each kind goes there."""
    if len(sessions) <= _FEW_SESSIONS:
        return sessions
    firsts: dict[object, str] = {}
    for session in sessions:
        kind = session.agent, frozenset(session.tags), verdict_of(session, ()) is None
        firsts.setdefault(kind, session.id)
    leading = set(firsts.values())
    return sorted(sessions, key=lambda session: session.id not in leading)


def _last_turns(steps: list[Step]) -> list[Step]:
    """The last turn of each conversation, in the order in which the conversations began."""
    began: dict[Step, int] = {}  # the number of its conversation's first call
    for step in steps:
        parent = _goes_on_from(step)
        began[step] = began.get(parent, step.number) if parent else step.number
    turns = list(filter(_is_usable, steps))
    continued: set[Step] = set()
    for step in turns:
        parent = _goes_on_from(step)
        while parent and parent not in continued:
            continued.add(parent)
            parent = _goes_on_from(parent)
    # A request that was answered twice has been continued, whichever of the two the agent took.
    grown = {(step.call.purpose, step.call.thread) for step in continued if not _is_unfinished(step)}
    last = [step for step in turns if step not in continued and (step.call.purpose, step.call.thread) not in grown]
    return sorted(last, key=began.__getitem__)


def _goes_on_from(step: Step) -> Step | None:
    before = step.answered_before
    if before and _is_unfinished(before) and shared_length(before, step) >= _place_of_reply(before):
        return before
    return step.parent if step.parent and step.parent.call.purpose == step.call.purpose else None


def _is_unfinished(step: Step) -> bool:
    """Whether its reply is only a piece of a model's turn, which later requests hold as one message or not at all."""
    return step.awaits_client or _place_of_reply(step) < step.length


def _place_of_reply(step: Step) -> int:
    """Where the model's turn begins among the messages."""
    place = step.length
    while place and step.transcript.turns[place - 1].message.role == "assistant":
        place -= 1
    return place


def _is_usable(step: Step) -> bool:
    return bool(step.thread and step.has_answer and not step.is_damaged)


def _with_reply(request: Request, last: Step) -> Request:
    """The whole conversation. Built-in tools are in no message, so they are put before the replies that used them."""
    used: defaultdict[int, list[Message]] = defaultdict(list)
    tools = {tool.name: tool for tool in request.tools}
    step: Step | None = last
    while step:
        if step.built_in_calls:
            used[_place_of_reply(step)][:0] = _built_in_messages(step)
            tools = {call.name: Tool(call.name, "", {"type": "object"}) for call in step.built_in_calls} | tools
        step = _goes_on_from(step)
    messages = []
    for place, message in enumerate([*request.messages, last.reply]):
        messages += [*used[place], message]
    return replace(request, messages=messages, tools=list(tools.values()))


def _built_in_messages(step: Step) -> list[Message]:
    calls, results = Message("assistant", []), Message("user", [])
    for number, call in enumerate(step.built_in_calls):
        call_id = built_in_id(step, number)
        calls.parts.append(ToolCall(call_id, call.name, dumps_text(parse_object(call.arguments) or {})))
        if call.result is not None or not call.run_by_client:
            results.parts.append(ToolResult(call_id, [Text(call.result or "")]))
    return [calls, results]


def _chat_messages(request: Request) -> list[Json]:
    """Most chat templates take one system message, at the start, and no two messages of one role in a row."""
    opening = list(takewhile(lambda message: message.role != "assistant", request.messages))
    system = [*request.system, *(message.text for message in opening if message.role == "system")]
    rest = [message for message in opening if message.role != "system"]
    out: list[Json] = [{"role": "system", "content": "\n\n".join(system)}] if system else []
    for message in _with_whole_replies([*rest, *request.messages[len(opening) :]]):
        for entry in _entries(message):
            if out and entry["role"] == out[-1]["role"] == "user":
                out[-1]["content"] += f"\n\n{entry['content']}"
            else:
                out.append(entry)
    return _results_in_call_order(out)


def _with_whole_replies(messages: list[Message]) -> Iterator[Message]:
    for is_reply, alike in groupby(messages, lambda message: message.role == "assistant"):
        if is_reply:
            yield Message("assistant", [part for message in alike for part in message.parts])
        else:
            yield from alike


def _results_in_call_order(entries: list[Json]) -> list[Json]:
    """An agent may give results as its tools finish, but most templates leave out ids and pair them by position."""
    out: list[Json] = []
    for is_result, alike in groupby(entries, lambda entry: entry["role"] == "tool"):
        calls = out[-1].get("tool_calls", []) if out and is_result else []
        places = {call["id"]: place for place, call in enumerate(calls)}
        out += sorted(alike, key=lambda entry: places.get(entry.get("tool_call_id"), len(places)))
    return out


def _entries(message: Message) -> Iterator[Json]:
    """`content` is always a string, since many templates join it to others."""
    for result in message.results:
        yield {"role": "tool", "content": flat_text(result.content), "tool_call_id": result.call_id}
    if message.role == "assistant":
        more = present(reasoning_content=reasoning_in(message), tool_calls=chat_tool_calls(message))
        if message.text or more:
            yield {"role": "assistant", "content": message.text, **more}
    elif said := flat_text(message.parts):
        if message.role == "system":
            said = f"<system-reminder>\n{said}\n</system-reminder>"
        yield {"role": "user", "content": said}
