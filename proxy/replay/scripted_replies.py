"""Which turn of a script a request gets, and that turn as a reply."""

import re
from difflib import get_close_matches

from proxy.agents import quirks_of
from proxy.replay.json_strings import map_strings
from proxy.replay.replies import Match, Miss, Playback, ReplayState, ReplayTarget
from proxy.replay.script import WORKING_FOLDER, Script, ScriptedCall
from shims.ids import mint
from shims.jsonio import dumps_text
from shims.model import Content, End, Reply, Request, Text, Tool, ToolCall
from shims.notes import Notes
from shims.reply import placeholder

_SHELL_TOOL = re.compile(r"(?:run_|exec_|execute_)?(?:bash|shell|(?:shell_)?command)", re.IGNORECASE)
_COMMAND_ARGUMENTS = ("command", "cmd")
_EXCERPT = 200


class ScriptedReplies:
    """Gives out a script's turns in order, and makes up the answers to an agent's side calls."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._turns = dict(enumerate(script.turns, 1))

    def match(self, target: ReplayTarget, state: ReplayState) -> Match:
        if target.purpose not in ("main", "subagent"):
            return Match(None)
        due = self._due(target, state)
        if not due:
            last = self._script.place(len(self._turns))
            raise Miss(f"{last}: the script ends here, but the agent asks again after {_last_said(target.request)}")
        told = _all_told(target.request)
        lacking = {number: [text for text in self._turns[number].expect if text not in told] for number in due}
        number = next((number for number in due if not lacking[number]), None)
        if number is None:
            why = f"the request does not contain {lacking[due[0]][0]!r}. It ends with {_last_said(target.request)}"
            raise Miss(f"{self._script.place(due[0], 'expect')}: {why}")
        self._reply(number, target, state)  # a turn that does not suit this agent is a miss, and is not used up
        return Match(number)

    def play(self, match: Match, target: ReplayTarget, state: ReplayState) -> Playback:
        notes = Notes()
        if match.number is None:
            notes.add("replayed", "a side call, which gets the least answer that it allows")
            reply = placeholder.reply_to(target.request, target.identity.seed)
        else:
            notes.add("replayed", f"turn {match.number} of the script")
            reply = self._reply(match.number, target, state)
        pieces = target.dialect.writer(target.request, target.shape, target.identity, notes).render(reply)
        return Playback([(0, b"".join(pieces))], reply, notes)

    def expected(self) -> list[int]:
        return list(self._turns)

    def _due(self, target: ReplayTarget, state: ReplayState) -> list[int]:
        """The turns that this call may get. Subagents run side by side, so any of theirs may be the next."""
        left = [number for number in self._turns if number not in state.played]
        if target.purpose == "subagent" and any(turn.subagent for turn in self._turns.values()):
            return [number for number in left if self._turns[number].subagent]
        return [number for number in left if not self._turns[number].subagent][:1]

    def _reply(self, number: int, target: ReplayTarget, state: ReplayState) -> Reply:
        def with_folder(text: str) -> str:
            if WORKING_FOLDER in text and not state.folder:
                why = f"the agent does not say what {WORKING_FOLDER} is; name its folder with --workdir"
                raise Miss(f"{self._script.place(number)}: {why}")
            return text.replace(WORKING_FOLDER, state.folder or "")

        turn = self._turns[number]
        for call in turn.calls:
            self._check_is_offered(number, call.name, target.request)
        calls = [self._shell_call(number, with_folder(command), target) for command in turn.shell] + turn.calls
        parts: list[Content] = [Text(with_folder(turn.text))] if turn.text else []
        for position, call in enumerate(calls):
            arguments = dumps_text(map_strings(call.arguments, with_folder))
            parts.append(ToolCall(mint("call", target.identity.seed, position), call.name, arguments))
        return Reply(parts, End("tool_calls" if calls else "end"))

    def _check_is_offered(self, number: int, name: str, request: Request) -> None:
        offered = [tool.name for tool in request.tools]
        if not offered or name in offered:
            return
        if name in _all_told(request).splitlines():  # as an agent lists the tools that it loads only when needed
            return
        close = get_close_matches(name, offered, 1)
        hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(offered)}"
        raise Miss(f"{self._script.place(number, name)}: the agent has no tool '{name}'; {hint}")

    def _shell_call(self, number: int, command: str, target: ReplayTarget) -> ScriptedCall:
        for tool in target.request.tools:
            if call := _running(command, tool):
                return call
        if own_way := quirks_of(target.agent).shell_call:
            return ScriptedCall(*own_way(command))
        raise Miss(f"{self._script.place(number, 'shell')}: the agent has no shell tool; name a tool in [[turn.call]]")


def _running(command: str, tool: Tool) -> ScriptedCall | None:
    """The call that runs a command, if this is a shell tool."""
    properties = tool.schema.get("properties")
    if not (_SHELL_TOOL.fullmatch(tool.name) and isinstance(properties, dict)):
        return None
    name = next((name for name in _COMMAND_ARGUMENTS if name in properties), None)
    if name is None:
        return None
    arguments = placeholder.example({**tool.schema, "required": tool.schema.get("required") or [name]}, {})
    takes_words = isinstance(arguments.get(name), list)
    arguments[name] = ["sh", "-c", command] if takes_words else command
    return ScriptedCall(tool.name, arguments)


def _all_told(request: Request) -> str:
    """What a request tells the model. Its own replies are left out, or the script would meet its own expectations."""
    texts = [*request.system, *(f"{tool.name}\n{tool.description}" for tool in request.tools)]
    for message in request.messages:
        if message.role != "assistant":
            texts += [message.text, *(result.text for result in message.results)]
    return "\n".join(texts)


def _last_said(request: Request) -> str:
    last = next((message for message in reversed(request.messages) if message.role == "user"), None)
    if last is None:
        return "no message"
    text = "\n".join(result.text for result in last.results) or last.text
    return repr(text if len(text) <= _EXCERPT else f"…{text[-_EXCERPT:]}")
