"""The edits that would cure the findings of some sessions, each with what it would have saved in them."""

import glob
import re
from collections import defaultdict
from dataclasses import dataclass
from os.path import commonprefix

from proxy.agents import mcp_server, quirks_of
from proxy.agents.editing import EDITED_PURPOSES
from proxy.agents.mcp import as_in_tool_names
from proxy.base.settings import Settings
from proxy.base.variant import Variant
from proxy.reports.analysis.session.breakdown import breakdown
from proxy.reports.analysis.session.findings import findings_in
from proxy.reports.analysis.timeline import Timeline
from proxy.reports.analysis.whatif.projection import project, subscription_warnings
from shims.request.edits.edits import Edits

RESULT_TOKENS = 4000  # half of what makes a result outsized

_Offered = dict[str, str | None]  # by tool, the agent that offered it


@dataclass
class Saving:
    """A projected saving, in all the sessions together."""

    input_tokens: int
    share: float  # of their input
    cost: float | None  # null unless each has a known cost


@dataclass
class Suggestion:
    sessions: list[str]
    drop_tools: dict[str, Saving]  # by pattern, the largest first
    core_tools: dict[str, Saving]  # likewise. They were not called either, but the agent cannot work without them.
    max_result_tokens: Saving | None  # of a limit of `RESULT_TOKENS`
    total: Saving
    warnings: list[str]


def suggest(timelines: list[Timeline], settings: Settings, price_as: str | None = None) -> Suggestion | None:
    """None if no finding has a cure that can be written without judgement."""

    def saving(edits: Edits) -> Saving:
        variant = Variant(name="suggestion", text="", digest="", edits=edits)
        projections = [project(timeline, variant, settings, price_as) for timeline in timelines]
        tokens = sum(each.saved_input_tokens or 0 for each in projections)
        recorded = sum(each.recorded.input_tokens or 0 for each in projections)
        costs = [each.saved_cost for each in projections if each.saved_cost is not None]
        return Saving(tokens, tokens / max(recorded, 1), sum(costs) if len(costs) == len(projections) else None)

    def savings(patterns: list[str]) -> dict[str, Saving]:
        by_pattern = [(pattern, saving(Edits(drop_tools=(pattern,)))) for pattern in patterns]
        by_pattern.sort(key=lambda pair: -pair[1].input_tokens)
        return {pattern: saved for pattern, saved in by_pattern if saved.input_tokens > 0}

    kinds = {finding.kind for each in timelines for finding in findings_in(each, breakdown(each.model_steps))}
    offered = _offered(timelines)
    unused = _never_called(timelines, offered) if "unused_tools" in kinds else []
    core = [name for name in unused if name in quirks_of(offered[name]).core_tools]
    servers = _unused_listed_servers(timelines, offered) if unused else []
    dropped = savings([*_patterns([name for name in unused if name not in core], offered), *servers])
    cut = saving(Edits(max_result_tokens=RESULT_TOKENS)) if "outsized_result" in kinds else None
    if cut and cut.input_tokens <= 0:
        cut = None
    if not (dropped or cut):
        return None
    edits = Edits(drop_tools=tuple(dropped), max_result_tokens=RESULT_TOKENS if cut else None)
    names = [each.session.name for each in timelines]
    needed = savings(_patterns(core, offered))
    return Suggestion(names, dropped, needed, cut, saving(edits), subscription_warnings(timelines, edits))


def _offered(timelines: list[Timeline]) -> _Offered:
    turns = [step for timeline in timelines for step in timeline.model_steps if step.call.purpose in EDITED_PURPOSES]
    preambles = dict.fromkeys(step.preamble for step in turns)
    return {tool.name: preamble.agent for preamble in preambles for tool in preamble.tools}


def _never_called(timelines: list[Timeline], offered: _Offered) -> list[str]:
    """A pattern also matches a name within a namespace, so that counts as called too."""
    tools = [tool for timeline in timelines for tool in breakdown(timeline.model_steps).tools]
    called = {tool.name for tool in tools if tool.calls or tool.result_tokens}
    return [name for name in offered if not any(each == name or each.endswith(f"__{name}") for each in called)]


def _unused_listed_servers(timelines: list[Timeline], offered: _Offered) -> list[str]:
    """A pattern for each MCP server whose tools were only named in a list, and which no tool call mentions.

    Some agents reach such a tool through another, so a call's arguments count as its name does.
    """
    calls = [use.call for timeline in timelines for step in timeline.model_steps for use in step.uses]
    mentions = "\n".join([*offered, *(f"{call.name} {call.arguments}" for call in calls)])
    servers = dict.fromkeys(name for each in timelines for name in breakdown(each.model_steps).mcp_servers)
    prefixes = [f"mcp__{as_in_tool_names(name)}__" for name in servers]
    return [f"{prefix}*" for prefix in prefixes if prefix not in mentions]


def _patterns(tools: list[str], offered: _Offered) -> list[str]:
    """An MCP server gets one pattern if all of its tools are among these."""
    by_server = defaultdict(list)
    for name in tools:
        by_server[mcp_server(offered[name], name)].append(name)
    patterns = []
    for server, names in by_server.items():
        prefix = re.sub(r"[^_-]*$", "", commonprefix(names))  # noqa: RUF071 - these are no paths
        if server and prefix and names[1:] and names == [name for name in offered if name.startswith(prefix)]:
            patterns.append(f"{glob.escape(prefix)}*")
        else:
            patterns += map(glob.escape, names)
    return patterns
