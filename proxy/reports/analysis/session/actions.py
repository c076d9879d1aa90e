"""What a call did, in a few words: "read_file a.txt", not a URL."""

import re

from proxy.agents.transcript import failed_with, telling_arguments
from proxy.base.terminal import one_line
from proxy.base.wording import exact, some_of
from proxy.reports.analysis.timeline import Step, ToolUse
from shims.jsonio import dumps_text, parse_object
from shims.model import ToolCall
from shims.notes import Note
from shims.wire.built_in import BuiltInCall

_WIDTH = 90
_WORD = re.compile(r"""[^\s"'=(]+""")
_UNFINISHED = {
    "pending": "waiting for the model",
    "cancelled": "cancelled by the client",
    "interrupted": "interrupted: shimtap stopped before the call ended",
}


def action(agent: str | None, call: ToolCall | BuiltInCall) -> str:
    subject = _subject(agent, call)[:2000]
    return one_line(f"{call.name} {_WORD.sub(_without_folders, subject)}", _WIDTH)


def argument_texts(arguments: str) -> list[tuple[str, str]]:
    """Each argument's name and its value as text. What is not an object is one value with no name."""
    parsed = parse_object(arguments)
    if parsed is None:
        return [("", arguments)]
    return [(name, value if isinstance(value, str) else dumps_text(value)) for name, value in parsed.items()]


def exit_code(agent: str | None, use: ToolUse) -> int | None:
    """The exit code of a command that failed, if the agent puts that into the result."""
    return failed_with(agent, use.result.text) if use.result else None


def error_status(step: Step) -> int | None:
    """The status that the client got, or the error's own if a stream had already begun with 200."""
    if not step.detail.failure:
        return None
    sent = step.call.status or 0
    return sent if sent >= 400 else step.detail.failure.status


def notes_of(step: Step) -> list[Note]:
    """What shimtap changed. A call that never ended may have been recorded before its notes were."""
    asked, sent = step.detail.asked, step.detail.sent
    if step.detail.notes or step.answered:
        return step.detail.notes
    forced = [f"{name}={exact(value)}" for name, value in sent.items() if asked.get(name) != value]
    return [Note("forced", ", ".join(forced))] if forced else []


def headline(step: Step) -> str:
    call, detail = step.call, step.detail
    if detail.failure:
        label = "cut" if call.outcome == "cut" else error_status(step)
        return one_line(f"{label}: {detail.failure.message}", 2 * _WIDTH)
    if not step.answered:
        return _UNFINISHED.get(call.outcome, call.outcome)
    if step.is_damaged and not detail.reply:
        return "its record is damaged"
    if detail.counted_tokens is not None:
        return f"counted {detail.counted_tokens:,} tokens"
    if call.kind == "models":
        return "listed the models"
    if call.kind != "generate":
        return one_line(f"{call.method} {call.path}", _WIDTH)
    actions = [action(call.agent, use.call) for use in step.uses]
    if said := some_of(actions, 3) or one_line(step.reply.text, _WIDTH):
        return said
    return some_of([action(call.agent, each) for each in step.built_in_calls], 3) or "an empty reply"


def _subject(agent: str | None, call: ToolCall | BuiltInCall) -> str:
    arguments = parse_object(call.arguments)
    if not arguments:
        return ""
    telling = [arguments.get(name) for name in telling_arguments(agent)]
    return next(filter(None, map(_words, [*telling, *arguments.values()])), call.arguments)


def _words(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return " ".join(value)
    return ""


def _without_folders(word: re.Match[str]) -> str:
    """The last name of a long absolute path."""
    path = word[0]
    is_long_path = path.startswith("/") and "//" not in path and path.rstrip("/").count("/") > 2
    if not is_long_path:
        return path
    return path[path.rstrip("/").rindex("/") + 1 :]
