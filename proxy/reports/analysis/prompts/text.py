"""A request's prompt: verbatim, and in the steady form that is the same for every run of one version."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from proxy.agents.agent import FOLDER
from proxy.agents.steady import steady_text
from proxy.agents.volatile import folder_pattern, split_system, working_folder
from proxy.base.errors import NotFound
from proxy.base.records import Call
from proxy.reports.analysis.call.declared import read_declared
from proxy.store.archive import Archive
from shims.model import Json, Message, Request
from shims.wire.declared import DeclaredTool

_SETS = ("enum", "required")


@dataclass
class PromptTool:
    """A tool as the client wrote it."""

    name: str
    description: str
    parameters: Json  # empty if it has no schema of its own
    settings: Json  # strictness, deferred loading, examples, a grammar


@dataclass
class PromptText:
    """All that an agent tells the model before the task."""

    system: list[str]
    in_conversation: list[str]  # system messages after the first user message and before the first reply
    tools: list[PromptTool]
    hosted_tools: list[str]  # run by the provider
    hosted_settings: dict[str, Json]  # of those that have any

    @property
    def is_empty(self) -> bool:
        return not (self.system or self.in_conversation or self.tools or self.hosted_tools)

    @property
    def system_texts(self) -> list[str]:
        return [*self.system, *self.in_conversation]

    def as_bytes(self, part: int | None = None) -> bytes:
        """One of the system texts, counted from 1, or all of them with a blank line between."""
        texts = self.system_texts
        if part is not None and not 1 <= part <= len(texts):
            raise NotFound(f"no part {part} of this system prompt, which has {len(texts)}")
        text = "\n\n".join(texts) if part is None else texts[part - 1]
        return text.encode(errors="backslashreplace")  # half a surrogate pair has no UTF-8


def read_prompt(archive: Archive, call: Call) -> tuple[Request, PromptText]:
    """A call's request, and its prompt verbatim."""
    request = archive.request(call) or Request("")
    in_conversation = [message.text for message in opening_messages(request) if message.role == "system"]
    return request, prompt_text(request.system, in_conversation, read_declared(archive, call).tools)


def opening_messages(request: Request) -> list[Message]:
    return list(takewhile(lambda message: message.role != "assistant", request.messages))


def prompt_text(system: list[str], in_conversation: list[str], declared: list[DeclaredTool]) -> PromptText:
    text = PromptText(system, in_conversation, [], [], {})
    hosted: Counter[str] = Counter()
    for tool in declared:
        if not tool.hosted:
            text.tools.append(PromptTool(tool.name, tool.description, tool.schema, tool.settings))
            continue
        hosted[tool.name] += 1
        name = tool.name if hosted[tool.name] == 1 else f"{tool.name} ({hosted[tool.name]})"
        text.hosted_tools.append(name)
        if tool.settings:
            text.hosted_settings[name] = tool.settings
    return text


def steady(
    agent: str | None, request: Request, exact: PromptText, folder: str | None, patterns: Sequence[str]
) -> PromptText:
    """The prompt without injected context, with volatile text masked, and with unordered blocks sorted."""
    folders = {each.rstrip("/") for each in (working_folder(agent, request), folder) if each} - {""}
    longest_first = sorted(folders, key=len, reverse=True)

    def settled(text: str) -> str:
        for pattern in patterns:
            text = re.sub(pattern, "<masked>", text)
        for each in longest_first:
            if each in text:
                text = folder_pattern(each).sub(FOLDER, text)
        return steady_text(agent, text)

    def own(texts: list[str]) -> list[str]:
        return [kept for text in texts if (kept := settled(split_system(agent, text)[0]))]

    def steady_tool(tool: PromptTool) -> PromptTool:
        parameters, settings = (_steady_json(each, settled) for each in (tool.parameters, tool.settings))
        return PromptTool(tool.name, settled(tool.description), parameters, settings)

    return PromptText(
        system=own(exact.system),
        in_conversation=own(exact.in_conversation),
        tools=sorted(map(steady_tool, exact.tools), key=lambda tool: tool.name),
        hosted_tools=sorted(exact.hosted_tools),
        hosted_settings=_steady_json(exact.hosted_settings, settled),
    )


def _steady_json(node: Any, settled: Callable[[str], str], key: str = "") -> Any:
    if isinstance(node, dict):
        return {name: _steady_json(node[name], settled, name) for name in sorted(node)}
    if isinstance(node, list):
        items = [_steady_json(item, settled) for item in node]
        return sorted(items, key=str) if key in _SETS else items
    if isinstance(node, str) and key in ("description", "default"):
        return settled(node)
    return node
