"""Where input tokens go. Each call's parts are estimated, then scaled so that they add up to the upstream's count."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate, pairwise

from proxy.reports.analysis.session.sources import sources_in
from proxy.reports.analysis.timeline import Step
from proxy.reports.analysis.timeline.contents import CATEGORIES, Category, Preamble, Transcript, Turn
from shims.model import ToolResult

LABELS: dict[Category, str] = {
    "system": "system prompt",
    "tools": "tool schemas",
    "injected": "injected context",
    "user": "user text",
    "replies": "earlier replies",
    "results": "tool results",
}


@dataclass
class ToolTokens:
    """Summed over every request that carried the schema or the result."""

    name: str
    mcp_server: str | None
    calls: int
    schema_tokens: int
    result_tokens: int


@dataclass
class Breakdown:
    """An estimate, scaled to the upstream's total. For `unscaled_calls` the upstream gave no total."""

    total: int
    unscaled_calls: int
    categories: dict[Category, int]
    tools: list[ToolTokens]
    mcp_servers: dict[str, int]  # their schemas, instructions and deferred tool names
    context_files: dict[str, int]  # by path, each without its imports
    skills: dict[str, int]  # each one's entry in the list of skills, and its text once it is loaded
    never_called: list[str]
    never_called_tokens: int
    changed_calls: int = 0  # replayed with other text than the recording counted, so that the totals differ
    estimated: bool = True


def split(step: Step) -> dict[Category, int]:
    # Rounding the running total keeps the sum exact.
    edges = [round(edge * step.scale) for edge in accumulate(step.estimates.values(), initial=0)]
    return {name: high - low for name, (low, high) in zip(CATEGORIES, pairwise(edges), strict=True)}


def breakdown(steps: list[Step]) -> Breakdown:
    splits = [split(step) for step in steps]
    categories = {name: sum(each[name] for each in splits) for name in CATEGORIES}
    carried = _Carried(steps)
    schemas, results = carried.schema_tokens(), carried.result_tokens
    calls = Counter(use.call.name for step in steps for use in step.uses if step.answered or use.result)
    names = {*schemas, *results, *calls}
    sources = sources_in(steps, carried.preambles, carried.turns, carried.results, names)
    tools = [
        ToolTokens(name, sources.server_of.get(name), calls[name], round(schemas[name]), round(results[name]))
        for name in names
    ]
    tools.sort(key=lambda tool: (-tool.schema_tokens - tool.result_tokens, tool.name))
    servers = sources.servers
    for tool in tools:
        if tool.mcp_server:
            servers[tool.mcp_server] += tool.schema_tokens
    unused = [tool for tool in tools if not (tool.calls or tool.result_tokens)]
    return Breakdown(
        total=sum(categories.values()),
        unscaled_calls=sum(step.call.input_tokens is None and step.scale > 0 for step in steps),
        categories=categories,
        tools=tools,
        mcp_servers=dict(servers.most_common()),
        context_files=sources.files,
        skills=sources.skills,
        never_called=[tool.name for tool in unused],
        never_called_tokens=sum(tool.schema_tokens for tool in unused),
        changed_calls=sum(step.has_other_text for step in steps),
    )


class _Carried:
    """Each distinct piece of a session's requests, with its weight: the sum of the scales of those that carried it."""

    def __init__(self, steps: list[Step]) -> None:
        self.preambles: defaultdict[Preamble, float] = defaultdict(float)
        self.turns: defaultdict[Turn, float] = defaultdict(float)
        self.results: list[tuple[ToolResult, float]] = []
        self.result_tokens: defaultdict[str, float] = defaultdict(float)  # by tool
        by_transcript: defaultdict[Transcript, list[Step]] = defaultdict(list)
        for step in steps:
            self.preambles[step.preamble] += step.scale
            by_transcript[step.transcript].append(step)
        for transcript, senders in by_transcript.items():
            self._add(transcript, senders)

    def schema_tokens(self) -> defaultdict[str, float]:
        tokens: defaultdict[str, float] = defaultdict(float)
        for preamble, weight in self.preambles.items():
            for name, size in preamble.tool_sizes.items():
                tokens[name] += size * weight
        return tokens

    def _add(self, transcript: Transcript, senders: list[Step]) -> None:
        names = _tool_names(transcript)
        ending_at: defaultdict[int, float] = defaultdict(float)
        trimmed: defaultdict[int, float] = defaultdict(float)  # by a result's identity, the weight of its trims
        for step in senders:
            ending_at[step.length] += step.scale
            for result, saved in step.trimmed:
                trimmed[id(result)] += step.scale
                self.result_tokens[names[id(result)]] -= saved * step.scale
        weight = sum(ending_at.values())  # of the requests that reach this turn
        for position, turn in enumerate(transcript.turns[: max(ending_at)]):
            weight -= ending_at.get(position, 0)
            self.turns[turn] += weight
            for result, size in turn.result_sizes:
                self.results.append((result, weight - trimmed.pop(id(result), 0)))
                self.result_tokens[names[id(result)]] += size * weight


def _tool_names(transcript: Transcript) -> dict[int, str]:
    """The tool of each result, by the result's identity, since some servers use a call's id again."""
    by_call_id, names = {}, {}
    for turn in transcript.turns:
        by_call_id.update({call.id: call.name for call in turn.message.calls})
        for result in turn.message.results:
            names[id(result)] = by_call_id.get(result.call_id) or result.name or "unknown"
    return names
