"""What changed from one prompt to another."""

from dataclasses import dataclass, field
from typing import Literal

from proxy.reports.analysis.prompts.catalogue import Catalogue, Version
from proxy.reports.analysis.prompts.lookup import find, split_variant
from proxy.reports.analysis.prompts.text import PromptText, PromptTool, read_prompt
from proxy.reports.analysis.text_diff import Row, diff_rows, json_lines

_ABSENT = PromptTool("", "", {}, {})


@dataclass
class ToolChange:
    name: str
    change: Literal["added", "removed", "changed"]
    description: list[Row]
    parameters: list[Row]
    settings: list[Row]


@dataclass
class Changes:
    system: list[Row] = field(default_factory=list)
    tools: list[ToolChange] = field(default_factory=list)
    tool_order: list[Row] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.system or self.tools or self.tool_order)


@dataclass
class PromptDiff:
    old: Version
    new: Version
    old_variant: int
    new_variant: int
    unmasked: bool
    same: bool
    changes: Changes

    @property
    def hides_difference(self) -> bool:
        """Whether the texts really sent differ, though no difference is shown."""
        return self.same and (self.old.id, self.old_variant) != (self.new.id, self.new_variant)


def prompt_diff(catalogue: Catalogue, old: str, new: str, *, unmasked: bool = False) -> PromptDiff:
    """Compares the steady forms, so that only real changes show; or the texts as sent, if asked or given a variant."""
    unmasked = unmasked or any(split_variant(catalogue, side)[1] is not None for side in (old, new))
    before, after = find(catalogue, old), find(catalogue, new)
    if unmasked:
        found = changes(read_prompt(catalogue.archive, before.call)[1], read_prompt(catalogue.archive, after.call)[1])
    else:
        found = changes(catalogue.steady_text(before.version), catalogue.steady_text(after.version))
    return PromptDiff(before.version, after.version, before.variant, after.variant, unmasked, found.is_empty, found)


def changes(old: PromptText, new: PromptText) -> Changes:
    before, after = _tools(old), _tools(new)
    names = sorted(before.keys() | after.keys())
    tools = [_tool_change(name, before.get(name, _ABSENT), after.get(name, _ABSENT)) for name in names]
    old_order = "\n".join(name for name in before if name in after)
    new_order = "\n".join(name for name in after if name in before)
    return Changes(diff_rows(_system(old), _system(new)), list(filter(None, tools)), diff_rows(old_order, new_order))


def _tool_change(name: str, was: PromptTool, now: PromptTool) -> ToolChange | None:
    change = ToolChange(
        name=name,
        change="changed",
        description=diff_rows(was.description, now.description),
        parameters=diff_rows(json_lines(was.parameters), json_lines(now.parameters)),
        settings=diff_rows(json_lines(was.settings), json_lines(now.settings)),
    )
    if was is _ABSENT:
        change.change = "added"
    elif now is _ABSENT:
        change.change = "removed"
    elif not (change.description or change.parameters or change.settings):
        return None
    return change


def _tools(text: PromptText) -> dict[str, PromptTool]:
    hosted = [
        PromptTool(name, "(run by the provider)", {}, text.hosted_settings.get(name, {})) for name in text.hosted_tools
    ]
    return {tool.name: tool for tool in (*hosted, *text.tools)}


def _system(text: PromptText) -> str:
    return "\n\n".join([*text.system, *(f"[system message]\n{each}" for each in text.in_conversation)])
