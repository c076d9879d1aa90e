"""Where input tokens go. Each call's parts are estimated, then scaled so that they add up to the upstream's count."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate, pairwise

from proxy.agents import mcp_server
from proxy.analysis.timeline import Step
from proxy.analysis.timeline.contents import CATEGORIES, Category, Preamble, Transcript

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
    ending_at: defaultdict[Transcript, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    for step in steps:
        ending_at[step.transcript][step.length] += step.scale
    tokens: defaultdict[str, float] = defaultdict(float)
    for history, scales in ending_at.items():
        weight, names = sum(scales.values()), {}  # the weight of the requests that reach the turn in hand
        for position, turn in enumerate(history.turns[: max(scales)]):
            weight -= scales.get(position, 0)
            names.update({call.id: call.name for call in turn.message.calls})
            for result, size in turn.result_sizes:
                tokens[names.get(result.call_id) or result.name or "unknown"] += size * weight
    return tokens
