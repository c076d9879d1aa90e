"""Which MCP server each tool comes from.

`mcp__SERVER__TOOL` says so plainly. Some agents join the two with one underscore, which a server's own name may hold
too. Then a name that the agent gives elsewhere in the session decides, and failing that the tools' names are compared.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import takewhile

from proxy.agents import mcp_server, quirks_of
from proxy.agents.agent import MCP_TOOL

_VERB = re.compile(
    "add|cancel|check|close|create|delete|describe|edit|execute|fetch|find|get|list|lookup|move|open|post|query|read"
    "|remove|resolve|run|search|send|set|show|start|stop|update|write"
)
_TOOL_FAMILIES = frozenset({"browser", "web", "api", "tool"})  # words that open the names of a server's tools


def as_in_tool_names(server: str) -> str:
    """A server's name as most agents spell it in its tools' names. Gemini CLI keeps a dot."""
    return re.sub(r"[^\w-]", "_", server)


def servers_of(agent: str | None, tools: Collection[str], named: Collection[str]) -> dict[str, str]:
    """The server of each tool that comes from one. `named` are the servers that the agent has named elsewhere."""
    servers: dict[str, str] = {}
    unnamed: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)  # by first word, each tool's words
    for tool in tools:
        first_word = mcp_server(agent, tool)
        if first_word is None:
            continue
        rest = _from_its_server_on(agent, tool)
        if rest is None:
            servers[tool] = first_word
        elif fitting := [name for name in named if as_in_tool_names(rest).startswith(f"{name}_")]:
            servers[tool] = rest[: max(map(len, fitting))]
        else:
            unnamed[first_word][tool] = rest.split("_")
    for group in unnamed.values():
        servers |= _guessed(group)
    return servers


def _from_its_server_on(agent: str | None, tool: str) -> str | None:
    """The tool's name without the agent's prefix, if only one underscore ends the name of its server."""
    joined = quirks_of(agent).mcp_tool.match(tool)
    if joined and joined[0].endswith("_") and not MCP_TOOL.match(tool):
        return tool[joined.start(1) :]
    return None


def _guessed(words_of: dict[str, list[str]]) -> dict[str, str]:
    """Guess the servers of tools that share a first word. Most tools' own names open with a verb: `list_issues`."""
    leads = {tool: _before_own_name(words) for tool, words in words_of.items()}
    if all(len(leads[tool]) < len(words) - 1 for tool, words in words_of.items()):
        return {tool: "_".join(lead) for tool, lead in leads.items()}
    columns = zip(*(lead[: len(words_of[tool]) - 1] for tool, lead in leads.items()), strict=False)
    shared = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
    if len(words_of) == 1:  # a lone tool shares every word with itself
        shared = shared[:1]
    return dict.fromkeys(words_of, "_".join(shared))


def _before_own_name(words: list[str]) -> list[str]:
    """The words up to one that plainly belongs to the tool: a verb, or the server's name again as in `git_git_log`."""
    lead = words[:1]
    for word in words[1:]:
        if _VERB.fullmatch(word) or word in _TOOL_FAMILIES or word in lead:
            break
        lead.append(word)
    return lead
