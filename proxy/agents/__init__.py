"""All that is known of each coding agent, one file an agent. To add one, write its file in known/ and list it here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from proxy.agents import conventions
from proxy.agents.agent import MCP_TOOL, Agent, Habits
from proxy.agents.known import aider, claude, codex, copilot, gemini, mini, opencode, pi, qwen
from proxy.records import Purpose
from shims.model import Failure, Request

AGENTS: dict[str, Agent] = {
    file.AGENT.name: file.AGENT for file in (gemini, claude, codex, opencode, qwen, pi, copilot, aider, mini)
}

_UNKNOWN_CLIENT = Habits(
    plan_tools=conventions.PLAN_TOOLS,
    delegating_tools=conventions.DELEGATING_TOOLS,
    injected=conventions.INJECTED,
    folder=conventions.FOLDER,
)
_PRODUCT = re.compile(r"([\w.@-]{1,40})(?:/[A-Za-z]+)?[/ ]v?(\d[\w.-]{0,30})")


@dataclass(frozen=True, slots=True)
class Caller:
    """Who sent a request. Only that agent's rules are applied to it."""

    name: str | None
    version: str | None
    agent: Agent | None  # None for an SDK or an agent that we do not know

    @property
    def plan_tools(self) -> frozenset[str]:
        return habits(self.name).plan_tools

    @property
    def delegating_tools(self) -> frozenset[str]:
        return habits(self.name).delegating_tools

    def session(self, headers: Mapping[str, str]) -> str | None:
        own = self.agent.session_headers if self.agent else ()
        return next((headers[name] for name in own or conventions.SESSION_HEADERS if headers.get(name)), None)

    def purpose(self, request: Request, headers: Mapping[str, str]) -> Purpose:
        if self.agent is None:
            return "main"
        if purpose := self.agent.purpose(request, headers):
            return purpose
        return "main" if request.tools else "unknown"


def recognize(headers: Mapping[str, str], request: Request | None = None) -> Caller:
    """By the User-Agent; or, where that is an SDK's or a gateway's, by a header or a prompt of the agent's own."""
    user_agent = headers.get("user-agent", "")
    for agent in AGENTS.values():
        if agent.user_agent and (match := agent.user_agent.search(user_agent)):
            return Caller(agent.name, match[1], agent)
    for agent in AGENTS.values():
        if any(name in headers for name in agent.own_headers):
            return Caller(agent.name, None, agent)
    prompt = request.system[0] if request and request.system else ""
    for agent in AGENTS.values():
        if agent.own_prompt and agent.own_prompt.match(prompt):
            return Caller(agent.name, None, agent)
    if product := _PRODUCT.match(user_agent):
        return Caller(product[1].lower(), product[2], None)
    return Caller(None, None, None)


def habits(agent: str | None) -> Habits:
    """How to read the requests of the client that was recorded under this name."""
    return AGENTS[agent].habits if agent in AGENTS else _UNKNOWN_CLIENT


def stopping(agent: str | None, message: str, code: str) -> Failure:
    """An error that makes this agent stop, rather than try again."""
    known = AGENTS.get(agent or "")
    if known and known.retry_bait:  # a word joiner cannot be seen, but keeps the agent's own pattern from matching
        message = known.retry_bait.sub(lambda bait: "\u2060".join(bait[0]), message)
    return Failure(known.stop_status if known else 400, message, "final", code)


def mcp_server(agent: str | None, tool: str) -> str | None:
    """The MCP server that a tool comes from, as its name tells."""
    match = MCP_TOOL.match(tool) or habits(agent).mcp_tool.match(tool)
    return match[1] if match else None
