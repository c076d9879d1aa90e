"""Prompts for a terminal: the list, one in full, and the difference between two."""

from collections.abc import Iterator
from itertools import groupby

from proxy.base.terminal import one_line
from proxy.base.wording import UNKNOWN, local_time, number, some_of
from proxy.reports.analysis.prompts.catalogue import Version
from proxy.reports.analysis.prompts.diff import PromptDiff
from proxy.reports.analysis.prompts.lookup import Prompt
from proxy.reports.analysis.prompts.text import PromptTool
from proxy.reports.analysis.text_diff import Row, json_lines
from proxy.reports.rendering.shapes import Line, Table, TableRow

_TEXTS = ["id", "agent", "versions", "model", "purpose", "dialect", "first seen", "last seen"]
_FIGURES = ["runs", "characters", "~tokens", "tools"]
_OPENING_WIDTH = 60


def version_table(versions: list[Version]) -> Table:
    figures = range(len(_TEXTS), len(_TEXTS) + len(_FIGURES))
    return Table([*_TEXTS, *_FIGURES, "opening words"], [_version_row(version) for version in versions], figures)


def prompt_lines(prompt: Prompt) -> Iterator[Line]:
    version, text = prompt.version, prompt.text
    source = one_line(prompt.session)
    yield "bold", f"{_title(version)}\nvariant {prompt.variant} of {len(version.variants)}, from {source}"
    sections = [
        *(("system prompt", each) for each in text.system),
        *(("system message in the conversation", each) for each in (*text.in_conversation, *prompt.later_system)),
        *((f"tool {one_line(tool.name)}", _tool_text(tool)) for tool in text.tools),
        *(
            ("hosted tool", f"{name} {json_lines(text.hosted_settings.get(name, {}))}".strip())
            for name in text.hosted_tools
        ),
        *(("injected context", block) for block in prompt.injected),
    ]
    for heading, body in sections:
        yield "bold cyan", f"\n=== {heading} ==="
        yield "", body


def sameness(found: PromptDiff) -> str:
    """What to say of two prompts in which no difference was found."""
    if found.hides_difference:
        return "The prompts are the same, apart from volatile text and order."
    return "The prompts are the same."


def diff_lines(found: PromptDiff) -> Iterator[Line]:
    for mark, version, variant in (("---", found.old, found.old_variant), ("+++", found.new, found.new_variant)):
        yield "bold", f"{mark} {_title(version)}" + (f", variant {variant}" if found.unmasked else "")
    sections = [("system prompt", found.changes.system), ("order of the tools", found.changes.tool_order)]
    for tool in found.changes.tools:
        name = f"tool {one_line(tool.name)} ({tool.change})"
        parts = {"description": tool.description, "schema": tool.parameters, "settings": tool.settings}
        sections += [(f"{name}: {part}", rows) for part, rows in parts.items()]
        if not any(parts.values()):
            sections.append((name, [Row("same", tool.name, tool.name)]))
    for heading, rows in sections:
        if rows:
            yield "bold cyan", f"@@ {heading} @@"
            yield from _unified(rows)


def _tool_text(tool: PromptTool) -> str:
    settings = f"settings: {json_lines(tool.settings)}" if tool.settings else ""
    return "\n".join(filter(None, [tool.description, json_lines(tool.parameters), settings]))


def _version_row(version: Version) -> TableRow:
    names = [version.id, version.agent, some_of(version.agent_versions, 2), some_of(version.models, 2)]
    texts = [*names, version.purpose, version.dialect, local_time(version.first_seen), local_time(version.last_seen)]
    figures = [version.runs, version.characters, version.tokens, len(version.tools)]
    return TableRow(
        [*(text or UNKNOWN for text in texts), *map(number, figures), one_line(version.opening, _OPENING_WIDTH)]
    )


def _title(version: Version) -> str:
    agent = " ".join([version.agent or "unknown", *version.agent_versions])
    return one_line(f"{version.id} {agent}, {version.purpose}, {' '.join(version.models)}, ~{version.tokens:,} tokens")


def _unified(rows: list[Row]) -> Iterator[Line]:
    """The rows as a unified diff: in each run of changes, all that was removed comes before all that was added."""
    for kind, group in groupby(rows, lambda row: row.kind):
        run = list(group)
        if kind == "gap":
            yield "", "..."
        elif kind == "same":
            yield from (("", f" {row.old}") for row in run)
        else:
            yield from (("red", f"-{row.old}") for row in run if row.old is not None)
            yield from (("green", f"+{row.new}") for row in run if row.new is not None)
