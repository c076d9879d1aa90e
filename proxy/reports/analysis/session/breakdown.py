"""Where input tokens go. Each call's parts are estimated, then scaled so that they add up to the upstream's count."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

from proxy.agents import mcp_server
from proxy.reports.analysis.timeline import Step
from proxy.reports.analysis.timeline.contents import CATEGORIES, Category, Preamble, Transcript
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
    mcp_servers: dict[str, int]  # their schemas' tokens
    never_called: list[str]
    never_called_tokens: int
    estimated: bool = True


def split(step: Step) -> dict[Category, int]:
    # Rounding the running total keeps the sum exact.
    edges = [round(edge * step.scale) for edge in accumulate(step.estimates.values(), initial=0)]
    return {name: high - low for name, (low, high) in zip(CATEGORIES, pairwise(edges), strict=True)}


def breakdown(steps: list[Step]) -> Breakdown:
    splits = [split(step) for step in steps]
    categories = {name: sum(each[name] for each in splits) for name in CATEGORIES}
    schemas, results = _schema_tokens(steps), _result_tokens(steps)
    calls = Counter(use.call.name for step in steps for use in step.uses)
    agent = next((step.call.agent for step in steps), None)
    tools = [
        ToolTokens(name, mcp_server(agent, name), calls[name], round(schemas[name]), round(results[name]))
        for name in {*schemas, *results, *calls}
    ]
    tools.sort(key=lambda tool: (-tool.schema_tokens - tool.result_tokens, tool.name))
    servers: Counter[str] = Counter()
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
        never_called=[tool.name for tool in unused],
        never_called_tokens=sum(tool.schema_tokens for tool in unused),
    )


def _schema_tokens(steps: list[Step]) -> defaultdict[str, float]:
    weights: defaultdict[Preamble, float] = defaultdict(float)
    for step in steps:
        weights[step.preamble] += step.scale
    tokens: defaultdict[str, float] = defaultdict(float)
    for preamble, weight in weights.items():
        for name, size in preamble.tool_sizes.items():
            tokens[name] += size * weight
    return tokens


def _result_tokens(steps: list[Step]) -> defaultdict[str, float]:
    by_transcript: defaultdict[Transcript, list[Step]] = defaultdict(list)
    for step in steps:
        by_transcript[step.transcript].append(step)
    tokens: defaultdict[str, float] = defaultdict(float)
    for transcript, senders in by_transcript.items():
        names = _tool_names(transcript)
        for result, size in _weighted_results(transcript, senders):
            tokens[names[id(result)]] += size
    return tokens


def _weighted_results(transcript: Transcript, senders: list[Step]) -> Iterator[tuple[ToolResult, float]]:
    """Each result's tokens in all the requests that carried it, and then less what trimming saved."""
    ending_at: defaultdict[int, float] = defaultdict(float)
    for step in senders:
        ending_at[step.length] += step.scale
    weight = sum(ending_at.values())  # of the requests that reach this turn
    for position, turn in enumerate(transcript.turns[: max(ending_at)]):
        weight -= ending_at.get(position, 0)
        yield from ((result, size * weight) for result, size in turn.result_sizes)
    for step in senders:
        yield from ((result, -saved * step.scale) for result, saved in step.trimmed)


def _tool_names(transcript: Transcript) -> dict[int, str]:
    """By the identity of each result, since some servers use a call's id again on a later turn."""
    by_call_id, names = {}, {}
    for turn in transcript.turns:
        by_call_id.update({call.id: call.name for call in turn.message.calls})
        for result in turn.message.results:
            names[id(result)] = by_call_id.get(result.call_id) or result.name or "unknown"
    return names
