"""All that is known of each coding agent, one file an agent. To add one, write its file in known/ and list it here.

A user adds one with a table in the config; see `declare`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from proxy.agents import conventions, declared
from proxy.agents.agent import MCP_TOOL, Agent, AgentQuirks
from proxy.agents.known import aider, claude, codex, copilot, gemini, mini, opencode, pi, qwen
from proxy.base.errors import SettingsError
from proxy.base.inbound import AGENT_HEADER
from proxy.base.records import Purpose
from proxy.base.settings.agents import AgentTable
from shims.model import Failure, Request

AGENTS: dict[str, Agent] = {
    file.AGENT.name: file.AGENT for file in (gemini, claude, codex, opencode, qwen, pi, copilot, aider, mini)
}

_SDK = AgentQuirks(
    plan_tools=conventions.PLAN_TOOLS,
    injected=conventions.INJECTED,
    sections=(conventions.LISTED_SKILLS,),
    folder=conventions.FOLDER,
)
_UNKNOWN_AGENT = replace(_SDK, core_tools=conventions.CORE_TOOLS, delegating_tools=conventions.DELEGATING_TOOLS)
_MARK = re.compile(r"([\w.-]{1,40})(?:@([\w.+-]{1,40}))?")
_PRODUCT = re.compile(r"([\w.@-]{1,40})(?:/[A-Za-z]+)?[/ ]v?(\d[\w.-]{0,30})")


@dataclass(frozen=True, slots=True)
class Caller:
    """Who sent a request, and whose rules apply to it."""

    name: str | None
    version: str | None
    agent: Agent | None  # None for an SDK or an agent that we do not know

    @property
    def plan_tools(self) -> frozenset[str]:
        return self._quirks.plan_tools

    @property
    def delegating_tools(self) -> frozenset[str]:
        return self._quirks.delegating_tools

    @property
    def _quirks(self) -> AgentQuirks:
        return self.agent.quirks if self.agent else quirks_of(self.name)

    def session(self, headers: Mapping[str, str]) -> str | None:
        own = self.agent.session_headers if self.agent else ()
        return next((headers[name] for name in own or conventions.SESSION_HEADERS if headers.get(name)), None)

    def purpose(self, request: Request, headers: Mapping[str, str]) -> Purpose:
        if self.agent:
            return self.agent.purpose(request, headers) or ("main" if request.tools else "unknown")
        if not _is_library(self.name) and conventions.asks_for_a_title(request):
            return "title"
        return "main"


def declare(tables: Mapping[str, AgentTable]) -> None:
    """Add the config's agents to `AGENTS`, for the rest of this process. Reports find an agent's rules by its name."""
    for name, table in tables.items():
        if name in AGENTS and not AGENTS[name].table:
            raise SettingsError(f"agents.{name}: shimtap has an agent of this name already; choose another")
        AGENTS[name] = declared.agent_from(name, table)


def recognize(headers: Mapping[str, str], request: Request | None = None) -> Caller:
    """Tell the agent by its User-Agent, or by a header or prompt of its own where that is an SDK's or a gateway's."""
    user_agent = headers.get("user-agent", "")
    if marked := _MARK.fullmatch(headers.get(AGENT_HEADER, "")):
        return Caller(marked[1], marked[2], AGENTS.get(marked[1]))
    for known in reversed(AGENTS.values()):  # a declared agent may be built on one of ours, so it comes first
        if known.user_agent and (match := known.user_agent.search(user_agent)):
            return Caller(known.name, next(iter(match.groups()), None), known)
    product = _PRODUCT.match(user_agent)
    name, version = (product[1].lower(), product[2]) if product else (None, None)
    agent = _by_own_signs(headers, request)
    if agent and (agent.table or _is_library(name)):
        return Caller(agent.name, None, agent)
    return Caller(name, version, agent)  # a product that is built on an agent keeps its own name


def _by_own_signs(headers: Mapping[str, str], request: Request | None) -> Agent | None:
    for agent in AGENTS.values():
        if any(name in headers for name in agent.own_headers):
            return agent
    prompt = request.system[0] if request and request.system else ""
    for agent in AGENTS.values():
        if agent.own_prompt and agent.own_prompt.match(prompt):
            return agent
    return None


def _is_library(name: str | None) -> bool:
    return name is None or bool(conventions.LIBRARY.search(name))


def quirks_of(agent: str | None) -> AgentQuirks:
    """How to read the requests of the client that was recorded under this name."""
    if agent in AGENTS:
        return AGENTS[agent].quirks
    return _SDK if _is_library(agent) else _UNKNOWN_AGENT


def stopping(agent: str | None, message: str, code: str) -> Failure:
    """An error that makes this agent stop, rather than try again."""
    known = AGENTS.get(agent or "")
    if known and known.retry_bait:  # a word joiner cannot be seen, but keeps the agent's own pattern from matching
        message = known.retry_bait.sub(lambda bait: "\u2060".join(bait[0]), message)
    return Failure(known.stop_status if known else 400, message, "final", code)


def mcp_server(agent: str | None, tool: str) -> str | None:
    """The MCP server that a tool comes from, as its name alone tells. `mcp.py` knows better within a session."""
    match = MCP_TOOL.match(tool) or quirks_of(agent).mcp_tool.match(tool)
    return match[1] if match else None
