"""A request, reduced to what replay compares.

The story decides which recorded call a request gets. It is the kind of call, what the user wrote, and the model's
earlier replies with their tool calls. What varies between any two runs is left out of it or masked: ids, folders,
dates, secrets, the text that the agent injects, and replies that were interrupted.

The context is all the rest: the system prompt, each tool, injected text and each tool result. It never decides whether
a request matches. Each text is filed under a `TextLocation` that is the same in both runs, such as "result of tool call
3", so that `drift` can compare the two.
"""

import json
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Literal, NamedTuple

from proxy.agents.volatile import Masker, split_injected, split_system
from proxy.base.records import Purpose
from proxy.base.settings.replay import DriftKind
from proxy.replay.interruptions import Interruptions
from proxy.replay.json_strings import map_strings
from proxy.store.recording.masking import as_if_exported
from shims.ids import digest
from shims.jsonio import parse_object
from shims.model import Media, Message, Request, Text, ToolResult

REMEMBERED_TEXTS = 2**16  # every request repeats the history, and each of its texts should be worked on once


class StoryEntry(NamedTuple):
    speaker: Literal["kind of call", "user", "model"]
    text: str


Story = tuple[StoryEntry, ...]


class TextLocation(NamedTuple):
    """Where in a request a text of its context stands."""

    kind: DriftKind
    label: str  # for people


@dataclass(frozen=True, slots=True)
class MatchKeys:
    """What one request is matched by."""

    story: Story  # masked, and must be the same
    context: dict[TextLocation, str]  # as it was sent, and may drift


class KeyMaker:
    """Makes the keys of one agent's requests."""

    def __init__(self, agent: str | None, masker: Masker, interruptions: Interruptions) -> None:
        self._agent = agent
        self._masker = masker
        self._interruptions = interruptions
        self._user_entry = lru_cache(REMEMBERED_TEXTS)(self._new_user_entry)
        self._model_entry = lru_cache(REMEMBERED_TEXTS)(self._new_model_entry)
        self._split = lru_cache(REMEMBERED_TEXTS)(partial(split_injected, agent))

    def keys(self, purpose: Purpose, request: Request) -> MatchKeys:
        kind = f"{purpose}, answered in JSON" if request.output else purpose
        story = [StoryEntry("kind of call", kind)]
        context = _Context(self._agent, request)
        for message in request.messages:
            if message.role != "assistant":
                asked, injected = self._asked_and_injected(message)
                story += map(self._user_entry, asked)
                context.add_turn(injected, message.results)
            elif self._interruptions.include(message):
                context.leave_out(message)
            else:
                calls = tuple((call.name, call.arguments) for call in message.calls)
                story.append(self._model_entry(message.text, calls))
                context.add_reply(message)
        return MatchKeys(tuple(story), context.texts)

    def _asked_and_injected(self, message: Message) -> tuple[list[str], list[str]]:
        asked: list[str] = []
        injected: list[str] = []
        for part in message.parts:
            if isinstance(part, Media) and message.results:  # it is a tool's output
                injected.append(_fingerprint(part))
            elif isinstance(part, Media):
                asked.append(_fingerprint(part))
            elif isinstance(part, Text) and message.role == "system":
                injected.append(part.text)
            elif isinstance(part, Text):
                own, around = self._split(part.text)
                asked.append(own)
                injected += around
        return list(filter(None, asked)), injected

    def _new_user_entry(self, text: str) -> StoryEntry:
        return StoryEntry("user", self._masked(text))

    def _new_model_entry(self, text: str, calls: tuple[tuple[str, str], ...]) -> StoryEntry:
        lines = [self._masked(text.strip())]
        lines += [f"{name}({self._masked_arguments(arguments)})" for name, arguments in calls]
        return StoryEntry("model", "\n".join(lines).strip())

    def _masked_arguments(self, arguments: str) -> str:
        value = parse_object(arguments or "{}") or arguments.strip("{} ")
        return json.dumps(map_strings(value, self._masked), ensure_ascii=False, separators=(",", ":"), sort_keys=True)

    def _masked(self, text: str) -> str:
        # An export masks secrets, and the agent will send the real ones again.
        return self._masker.text(as_if_exported(text))


class _Context:
    """The context of one request, as its messages are read in order."""

    def __init__(self, agent: str | None, request: Request) -> None:
        prompt, injected = split_system(agent, "\n\n".join(request.system))
        self.texts = {
            TextLocation("prompt", "system prompt"): prompt.strip(),
            TextLocation("context", "context in the system prompt"): "\n".join(injected),
        }
        for tool in request.tools:
            self.texts[TextLocation("tools", f"tool {tool.name}")] = f"{tool.description}\n{_spread_out(tool.schema)}"
        if request.output and request.output.schema:
            self.texts[TextLocation("prompt", "output schema")] = _spread_out(request.output.schema)
        self._replies = 0
        self._calls = 0
        # By a call's id. A result is named for the position of its call, as ids and the order of results vary.
        self._result_places: dict[str, TextLocation | None] = {}

    def add_reply(self, reply: Message) -> None:
        self._replies += 1
        for call in reply.calls:
            self._calls += 1
            self._result_places[call.id] = TextLocation("results", f"result of tool call {self._calls} ({call.name})")

    def leave_out(self, reply: Message) -> None:
        self._result_places |= dict.fromkeys(call.id for call in reply.calls)

    def add_turn(self, injected: list[str], results: list[ToolResult]) -> None:
        if injected:
            when = f"after reply {self._replies}" if self._replies else "at the start"
            self._append(TextLocation("context", f"context injected {when}"), injected)
        for result in results:
            if place := self._result_places.get(result.call_id, TextLocation("results", "result of no call")):
                self._append(place, [result.text, *map(_fingerprint, result.media)])

    def _append(self, place: TextLocation, texts: list[str]) -> None:
        if place in self.texts:
            texts = [self.texts[place], *texts]
        self.texts[place] = "\n".join(texts)


def _spread_out(schema: object) -> str:
    return json.dumps(schema, indent=1, sort_keys=True, ensure_ascii=False)


def _fingerprint(media: Media) -> str:
    return f"[{media.mime} {digest(media.data or media.url or media.file_id, 12)}]"
