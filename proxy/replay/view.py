"""A request, reduced to what replay compares."""

import difflib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from proxy.agents.volatile import Masker, split_injected
from proxy.recording.masking import mask_text
from proxy.records import Call, Drift
from shims.ids import digest
from shims.jsonio import dumps_text, parse_object
from shims.model import Media, Message, Request, Text, Tool

Step = tuple[str, str]  # who spoke, and what they said

_DIFF_LINES = 40
_EXCERPT = 60


@dataclass(frozen=True, slots=True)
class View:
    story: tuple[Step, ...]
    context: dict[str, str]  # by a label that says what each text is


class Viewer:
    def __init__(self, agent: str | None, masker: Masker) -> None:
        # An export masks secrets, and the agent will send the real ones again.
        self._text = lru_cache(8192)(lambda text: masker.text(mask_text(text)))
        self._result = lru_cache(8192)(lambda text: masker.result(mask_text(text)))
        self._arguments = lru_cache(8192)(self._masked_arguments)
        self._split = lru_cache(8192)(lambda text: split_injected(agent, text))

    def view(self, call: Call, request: Request) -> View:
        story: list[Step] = [("kind of call", call.purpose + (", answered in JSON" if request.output else ""))]
        context = {"system prompt": self._text("\n\n".join(request.system))}
        context |= {f"tool {tool.name}": self._text(_definition(tool)) for tool in request.tools}
        if request.output and request.output.schema:
            context["output schema"] = self._text(json.dumps(request.output.schema, indent=1, sort_keys=True))
        labels: dict[str, str] = {}  # results are named for their call's place, as ids and their order vary
        calls = replies = 0
        for message in request.messages:
            if message.role == "assistant":
                story.append(("model", self._reply(message)))
                replies += 1
                for tool_call in message.calls:
                    calls += 1
                    labels[tool_call.id] = f"result of tool call {calls} ({tool_call.name})"
                continue
            asked, injected = self._said(message)
            story += [("user", text) for text in asked]
            if injected:
                label = f"context injected {f'after reply {replies}' if replies else 'at the start'}"
                context[label] = "\n".join([*filter(None, [context.get(label)]), *injected])
            for result in message.results:
                text = "\n".join([self._result(result.text), *map(_fingerprint, result.media)])
                context[labels.get(result.call_id, "result of no call")] = text
        return View(tuple(story), context)

    def _reply(self, message: Message) -> str:
        calls = [f"{call.name}({self._arguments(call.arguments)})" for call in message.calls]
        return "\n".join([self._text(message.text.strip()), *calls]).strip()

    def _said(self, message: Message) -> tuple[list[str], list[str]]:
        asked: list[str] = []
        injected: list[str] = []
        for part in message.parts:
            if isinstance(part, Media):  # beside results it is a tool's output, and otherwise the user's
                (injected if message.results else asked).append(_fingerprint(part))
            elif isinstance(part, Text):
                own, around = ("", [part.text]) if message.role == "system" else self._split(part.text)
                asked += [self._text(own)] if own else []
                injected += map(self._text, around)
        return asked, injected

    def _masked_arguments(self, arguments: str) -> str:
        def masked(value: Any) -> Any:
            if isinstance(value, dict):
                return {self._text(key): masked(value[key]) for key in sorted(value)}
            if isinstance(value, list):
                return [masked(item) for item in value]
            return self._text(value) if isinstance(value, str) else value

        return dumps_text(masked(parse_object(arguments or "{}") or arguments.strip("{} ")))


def _definition(tool: Tool) -> str:
    return f"{tool.description}\n{json.dumps(tool.schema, indent=1, sort_keys=True, ensure_ascii=False)}"


def _fingerprint(media: Media) -> str:
    return f"[{media.mime} {digest(media.data or media.url or media.file_id, 12)}]"


def drifted(recorded: View, present: View) -> list[str]:
    """The labels of the texts that differ. Agents list skills and rules in any order, which is no difference."""
    found = []
    for label in {**recorded.context, **present.context}:
        then, now = recorded.context.get(label), present.context.get(label)
        if then != now and (label.startswith("result") or _lines(then) != _lines(now)):
            found.append(label)
    return found


def _lines(text: str | None) -> list[str]:
    return sorted((text or "").splitlines())


def drift(recorded: View, present: View, label: str) -> Drift:
    then, now = (view.context.get(label, "").splitlines() for view in (recorded, present))
    lines = list(difflib.unified_diff(then, now, "recorded", "now", n=1, lineterm=""))
    more = [f"... and {len(lines) - _DIFF_LINES} more lines"] if len(lines) > _DIFF_LINES else []
    return Drift(label, "\n".join([*(line[:400] for line in lines[:_DIFF_LINES]), *more]) or "only line ends differ")


def closeness(recorded: View, present: View) -> tuple[int, int, int]:
    """Larger is nearer: the steps that two stories share, then their lengths, then how far the next step agrees."""
    shared = _shared(recorded.story, present.story)
    following = [view.story[shared][1] if shared < len(view.story) else "" for view in (recorded, present)]
    return shared, -abs(len(recorded.story) - len(present.story)), _shared(*following)


def _shared(then: Sequence[object], now: Sequence[object]) -> int:
    """The length of the common start."""
    return next((n for n, (a, b) in enumerate(zip(then, now, strict=False)) if a != b), min(len(then), len(now)))


def first_difference(recorded: View, present: View) -> str:
    step = _shared(recorded.story, present.story)
    then, now = (view.story[step] if step < len(view.story) else None for view in (recorded, present))
    start = max(_shared(then[1], now[1]) - _EXCERPT // 2, 0) if then and now else 0

    def quoted(said: Step | None) -> str:
        if said is None:
            return "nothing more"
        who, text = said
        excerpt = ("…" if start else "") + text[start : start + 2 * _EXCERPT]
        return f"{who}: {excerpt + ('…' if len(text) > start + 2 * _EXCERPT else '')!r}"

    return f"{f'at step {step}, ' if step else ''}recorded {quoted(then)}, but now {quoted(now)}"
