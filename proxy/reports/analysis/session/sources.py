"""Input tokens by the context file, skill or MCP server that the agent says they came from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from proxy.agents import quirks_of
from proxy.agents.mcp import as_in_tool_names, servers_of
from proxy.agents.sections import Kind, Passage, passages_in, path_from
from proxy.agents.volatile import split_system, working_folder
from proxy.reports.analysis.timeline import Step
from proxy.reports.analysis.timeline.contents import Preamble, Turn
from shims.model import Request, ToolResult
from shims.tokens import text_tokens

_Weighted = tuple[Passage, float]  # with its tokens in all the requests that carried it


@dataclass
class Sources:
    files: dict[str, int]
    skills: dict[str, int]
    servers: Counter[str]  # without their schemas
    server_of: dict[str, str]  # by tool


def sources_in(
    steps: list[Step],
    preambles: dict[Preamble, float],
    turns: dict[Turn, float],
    results: Iterable[tuple[ToolResult, float]],
    tools: Iterable[str],
) -> Sources:
    """Each piece comes with its weight: the sum of the scales of the requests that carried it."""
    agent = next((step.call.agent for step in steps), None)
    quirks = quirks_of(agent)
    texts = [(text, quirks.sections, weight) for text, weight in _marked_texts(preambles, turns)]
    texts += [(result.text, quirks.sections_in_results, weight) for result, weight in results]
    found = [
        (passage, text_tokens(passage.text_in(text)) * weight)
        for text, sections, weight in texts
        for passage in passages_in(sections, text)
    ]
    named = {as_in_tool_names(each.name) for each, _ in found if each.kind == "server" and not each.doubtful}
    server_of = servers_of(agent, set(tools), named)
    folder = _folder(steps)
    return Sources(
        files=_summed((path_from(folder, each.name), size) for each, size in _of_kind("file", found)),
        skills=_summed((each.name, size) for each, size in _of_kind("skill", found)),
        servers=Counter(_summed(_by_server(_of_kind("server", found), [*named, *server_of.values()]))),
        server_of=server_of,
    )


def _marked_texts(preambles: dict[Preamble, float], turns: dict[Turn, float]) -> Iterator[tuple[str, float]]:
    """What the agent wrote. A user or a model who quotes such marks names no source."""
    for preamble, weight in preambles.items():
        for text in preamble.system:
            own, injected = split_system(preamble.agent, text)
            yield from ((each, weight) for each in (own, *injected))
    for turn, weight in turns.items():
        if turn.message.role == "system":
            yield turn.text.own, weight
        yield from ((each, weight) for each in turn.text.injected)


def _folder(steps: list[Step]) -> str:
    for step in steps:
        if step.call.purpose == "main":
            opening = Request("", step.preamble.system, [turn.message for turn in step.turns[:3]])
            return working_folder(step.call.agent, opening) or ""
    return ""


def _of_kind(kind: Kind, found: list[_Weighted]) -> Iterator[_Weighted]:
    return ((passage, size) for passage, size in found if passage.kind == kind)


def _by_server(found: Iterable[_Weighted], known: list[str]) -> Iterator[tuple[str, float]]:
    """A heading that names no known server is part of the instructions above it."""
    spellings = {as_in_tool_names(name): name for name in known}
    server = ""
    for passage, size in found:
        server = spellings.get(as_in_tool_names(passage.name), server)
        yield server, size


def _summed(sizes: Iterable[tuple[str, float]]) -> dict[str, int]:
    """The largest first."""
    totals: defaultdict[str, float] = defaultdict(float)
    for name, size in sizes:
        totals[name] += size
    ranked = sorted(totals.items(), key=lambda pair: (-pair[1], pair[0]))
    return {name: round(size) for name, size in ranked if size > 0}
