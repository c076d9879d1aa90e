"""Prompts as Markdown files to keep in git: nothing in them changes from one run, folder or day to the next."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from proxy.base.errors import ShimtapError
from proxy.reports.analysis.prompts.catalogue import Catalogue, Version
from proxy.reports.analysis.prompts.text import PromptText
from proxy.reports.analysis.text_diff import json_lines
from proxy.reports.rendering.markup import markdown_block, markdown_inline
from shims.model import Json


def export_prompts(
    catalogue: Catalogue, folder: Path, mask: Callable[[str], str], *, latest: bool = False
) -> list[Path]:
    """`mask` takes secrets out of a file's text."""
    written = []
    for name, version in _by_file_name(catalogue, latest).items():
        path = folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(
                mask(prompt_document(version, catalogue.steady_text(version))), encoding="utf-8", newline="\n"
            )
        except OSError as error:
            raise ShimtapError(f"cannot write {path}: {error.strerror}") from None
        written.append(path)
    return written


def _by_file_name(catalogue: Catalogue, latest: bool) -> dict[str, Version]:
    def stem(version: Version) -> str:
        agent = re.sub(r"[^A-Za-z0-9]+", "-", version.agent or "").strip("-") or "unknown"
        return f"{agent}/{version.purpose}"

    if not latest:
        return {f"{stem(version)}-{version.id}.md": version for version in catalogue.versions}
    ranked = sorted(catalogue.sightings, key=lambda sighting: sighting.precedence)
    highest = {f"{stem(each.version)}.md": each.version for each in ranked}  # a later one takes the name
    return dict(sorted(highest.items()))


def prompt_document(version: Version, text: PromptText) -> str:
    facts = {
        "Agent versions": sorted(version.agent_versions),
        "Models": sorted(version.models),
        "Dialect": [version.dialect],
        "Hosted tools": text.hosted_tools,
    }
    blocks = [
        f"# {markdown_inline(version.agent or 'unknown')}: {version.purpose} prompt {version.id}",
        "\n".join(f"- {name}: {markdown_inline(', '.join(values))}" for name, values in facts.items() if values),
    ]
    for heading, texts in (("System prompt", text.system), ("System text in the conversation", text.in_conversation)):
        if texts:
            blocks += [f"## {heading}", *map(markdown_block, texts)]
    if text.tools or text.hosted_settings:
        blocks.append("## Tools")
    for tool in text.tools:
        blocks += [f"### {markdown_inline(tool.name)}", markdown_block(tool.description)]
        blocks += _json_blocks(tool.parameters, tool.settings)
    for name, settings in text.hosted_settings.items():
        blocks += [f"### {markdown_inline(name)}", *_json_blocks({}, settings)]
    return "\n\n".join(blocks) + "\n"


def _json_blocks(schema: Json, settings: Json) -> Iterator[str]:
    if schema:
        yield markdown_block(json_lines(schema), "json")
    if settings:
        yield "Settings:"
        yield markdown_block(json_lines(settings), "json")
