"""What changed from one prompt to another."""

from dataclasses import dataclass
from typing import Literal

from proxy.analysis.prompts.catalogue import Catalogue, Version
from proxy.analysis.prompts.text import PromptText, PromptTool
from proxy.analysis.text_diff import Row, diff_rows


@dataclass
class ToolChange:
    name: str
    change: Literal["added", "removed", "changed"]
    description: list[Row]
    parameters: list[Row]


@dataclass
class Changes:
    system: list[Row]
    tools: list[ToolChange]


@dataclass
class PromptDiff:
    old: Version
    new: Version
    same: bool
    changes: Changes


def prompt_diff(catalogue: Catalogue, old: str, new: str) -> PromptDiff:
    """Compares the steady forms, so that only real changes show."""
    before, after = catalogue.find(old), catalogue.find(new)
    found = changes(catalogue.steady_text(before), catalogue.steady_text(after))
    return PromptDiff(before, after, not (found.system or found.tools), found)


def changes(old: PromptText, new: PromptText) -> Changes:
    before, after = _tools(old), _tools(new)
    tools = []
    for name in sorted(before.keys() | after.keys()):
        was, now = before.get(name), after.get(name)
        if was != now:
            description = diff_rows(was.description if was else "", now.description if now else "")
            schema = diff_rows(was.schema_text if was else "", now.schema_text if now else "")
            tools.append(
                ToolChange(name, "changed" if was and now else "added" if now else "removed", description, schema)
            )
    return Changes(diff_rows(_system(old), _system(new)), tools)


def _tools(text: PromptText) -> dict[str, PromptTool]:
    hosted = [PromptTool(name, "(run by the provider)", {}) for name in text.hosted_tools]
    return {tool.name: tool for tool in (*hosted, *text.tools)}


def _system(text: PromptText) -> str:
    return "\n\n".join([*text.system, *(f"[system message]\n{each}" for each in text.in_conversation)])
