"""A request's prompt: verbatim, and in the steady form that is the same for every run of one version."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Any

from proxy.agents.agent import FOLDER, masks
from proxy.agents.volatile import Masker, folder_pattern, split_system, working_folder
from shims.model import Request, Tool

# Replay must not ignore these, since they can change what an agent does, but they make no new version of its prompt.
_CIRCUMSTANCES = masks(
    (r"(?m)^x-anthropic-billing-header:.*\n?", ""),
    (r"(?i)\b((?:working|current|project|workspace) (?:directory|folder)(?: is)?:? |cwd: ?)[/~]\S*", r"\1<cwd>"),
    (r"(?i)(\ba git repo(?:sitory)?: )\w+", r"\1<either>"),
    (r"<location>[^<\n]*[/\\]([^<\n/\\]+)[/\\]SKILL\.md", r"<location><skills>/\1/SKILL.md"),
    (r"(?i)\b(current (?:month|year) is )(?:[a-z]+ )?\d{4}", r"\1<date>"),
    (r"\b\d\d?:\d\d:\d\d(?: [AP]M)?\b", "<time>"),
)
_TAGGED_LIST = re.compile(r"(<(available_\w+)>\s*?\n)([\s\S]*?)(</\2>)")
_ELEMENT = re.compile(r"[ \t]*<(\w+)>[\s\S]*?</\1>\n?")
_HEADED_LIST = re.compile(
    r"(?im)((?:skills are available|available (?:skills|agent types|agents|tools)|deferred tool).*\n\n?)"
    r"((?:[^<#\n].*\n?)+)"
)
_INLINE_LIST = re.compile(r"(?<=Available: )'[^'\n]+'(?:, '[^'\n]+')+")
_SETS = ("enum", "required")


@dataclass
class PromptTool:
    name: str
    description: str
    parameters: dict[str, Any]

    @property
    def schema_text(self) -> str:
        return json.dumps(self.parameters, indent=2, ensure_ascii=False)


@dataclass
class PromptText:
    system: list[str]
    in_conversation: list[str]  # system messages after the first user message and before the first reply
    tools: list[PromptTool]
    hosted_tools: list[str]

    @property
    def is_empty(self) -> bool:
        return not (self.system or self.in_conversation or self.tools)


def verbatim(request: Request) -> PromptText:
    opening = takewhile(lambda message: message.role != "assistant", request.messages)
    in_conversation = [message.text for message in opening if message.role == "system"]
    return PromptText(request.system, in_conversation, prompt_tools(request.tools), request.hosted_tools)


def prompt_tools(tools: list[Tool]) -> list[PromptTool]:
    return [PromptTool(tool.name, tool.description, tool.schema) for tool in tools]


def steady(agent: str | None, request: Request, folder: str | None, patterns: Sequence[str]) -> PromptText:
    """Without injected context, with volatile text masked, and with unordered blocks sorted."""
    folders = {each.rstrip("/") for each in (working_folder(agent, request), folder) if each} - {""}
    longest_first = sorted(folders, key=len, reverse=True)

    def settled(text: str) -> str:
        for pattern in patterns:
            text = re.sub(pattern, "<masked>", text)
        for each in longest_first:
            text = folder_pattern(each).sub(FOLDER, text) if each in text else text
        return _settled_text(agent, text)

    def own(texts: list[str]) -> list[str]:
        return [kept for text in texts if (kept := settled(split_system(agent, text)[0]))]

    exact = verbatim(request)
    tools = [PromptTool(t.name, settled(t.description), _steady_schema(t.parameters, settled)) for t in exact.tools]
    tools.sort(key=lambda tool: tool.name)
    return PromptText(own(exact.system), own(exact.in_conversation), tools, sorted(exact.hosted_tools))


# Masking is slow, and one run's prompt differs from the last in a few lines. So texts and lines are both remembered.
@lru_cache(1024)
def _settled_text(agent: str | None, text: str) -> str:
    return _sorted_blocks("".join([_masked_line(agent, line) for line in text.splitlines(keepends=True)])).strip()


@lru_cache(16_384)
def _masked_line(agent: str | None, line: str) -> str:
    line = Masker(agent).text(line)
    for pattern, replacement in _CIRCUMSTANCES:
        line = pattern.sub(replacement, line)
    return line


def _steady_schema(node: Any, settled: Callable[[str], str], key: str = "") -> Any:
    if isinstance(node, dict):
        return {name: _steady_schema(node[name], settled, name) for name in sorted(node)}
    if isinstance(node, list):
        items = [_steady_schema(item, settled) for item in node]
        return sorted(items, key=str) if key in _SETS else items
    return settled(node) if isinstance(node, str) and key in ("description", "default") else node


def _sorted_blocks(text: str) -> str:
    text = _TAGGED_LIST.sub(lambda match: match[1] + _sorted_elements(match[3]) + match[4], text)
    text = _HEADED_LIST.sub(lambda match: match[1] + _sorted_entries(match[2]), text)
    return _INLINE_LIST.sub(lambda match: ", ".join(sorted(match[0].split(", "))), text)


def _sorted_elements(block: str) -> str:
    elements = iter(sorted(match[0] for match in _ELEMENT.finditer(block)))
    return _ELEMENT.sub(lambda _: next(elements), block) if _ELEMENT.search(block) else _sorted_entries(block)


def _sorted_entries(block: str) -> str:
    """Bullets, which may run over several lines, or one name a line. Prose is left alone."""
    body = block.rstrip("\n")
    if body.startswith("- "):
        return "\n".join(sorted(re.split(r"\n(?=- )", body))) + block[len(body) :]
    return block if " " in body else "\n".join(sorted(body.split("\n"))) + block[len(body) :]
