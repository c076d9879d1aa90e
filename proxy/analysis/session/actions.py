"""What a call did, in a few words: "read_file a.txt", not a URL."""

import re
from typing import Any

from proxy.analysis.timeline import Step
from proxy.terminal import one_line
from proxy.wording import some_of
from shims.jsonio import parse_object
from shims.model import ToolCall

_TELLING = ("command", "cmd", "pattern", "query", "url", "file_path", "filePath", "path", "description", "prompt")
_WIDTH = 90
_FOLDERS = re.compile(r"""(?<![^\s"'=(])(?:/[^\s/"']+){2,}/(?=[^\s/"'])""")


def action(call: ToolCall) -> str:
    arguments = parse_object(call.arguments) or {}
    values = [*(arguments.get(name) for name in _TELLING), *arguments.values()]
    subject = next(filter(None, map(_words, values)), call.arguments if arguments else "")
    return one_line(f"{call.name} {_FOLDERS.sub('', subject[:2000])}", _WIDTH)


def headline(step: Step) -> str:
    call, failure = step.call, step.detail.failure
    if failure:
        return one_line(f"{'cut' if call.outcome == 'cut' else failure.status}: {failure.message}", 2 * _WIDTH)
    if call.outcome != "ok":
        return "waiting for the model" if call.outcome == "pending" else call.outcome
    if step.detail.counted_tokens is not None:
        return f"counted {step.detail.counted_tokens:,} tokens"
    if call.kind != "generate":
        return "listed the models" if call.kind == "models" else one_line(f"{call.method} {call.path}", _WIDTH)
    return some_of([action(use.call) for use in step.uses], 3) or one_line(step.reply.text, _WIDTH) or "an empty reply"


def _words(value: object) -> str:
    words: list[Any] = value if isinstance(value, list) else [value]
    return " ".join(words) if all(isinstance(word, str) for word in words) else ""
