"""All that is known of each coding agent, one file an agent. To add one, write its file and list it here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath

from proxy.agents import claude, codex, gemini, opencode
from proxy.agents.agent import MCP_TOOL, Agent
from proxy.records import Purpose
from shims.model import Failure, Request

AGENTS: dict[str, Agent] = {agent.name: agent for agent in (gemini.AGENT, claude.AGENT, codex.AGENT, opencode.AGENT)}

PLAN_TOOLS = frozenset().union(*(agent.plan_tools for agent in AGENTS.values()))
DELEGATING_TOOLS = frozenset().union(*(agent.delegating_tools for agent in AGENTS.values()))

_PRODUCT = re.compile(r"([\w.@-]{1,40})(?:/[A-Za-z]+)?[/ ]v?(\d[\w.-]{0,30})")


@dataclass(frozen=True, slots=True)
class Caller:
    name: str | None
    version: str | None
    agent: Agent | None  # None for an SDK or an agent that we do not know

    @property
    def _candidates(self) -> list[Agent]:
        # A gateway in between may have replaced the User-Agent, but the other signs still hold.
        return [self.agent] if self.agent else list(AGENTS.values())

    @property
    def plan_tools(self) -> frozenset[str]:
        return PLAN_TOOLS

    @property
    def delegating_tools(self) -> frozenset[str]:
        return DELEGATING_TOOLS

    def session(self, headers: Mapping[str, str]) -> str | None:
        names = (name for agent in self._candidates for name in agent.session_headers)
        return next((headers[name] for name in names if headers.get(name)), None)

    def purpose(self, request: Request, headers: Mapping[str, str]) -> Purpose:
        for agent in self._candidates:
            if purpose := agent.purpose(request, headers):
                return purpose
        return "unknown" if self.agent and not request.tools else "main"


def recognize(headers: Mapping[str, str]) -> Caller:
    user_agent = headers.get("user-agent", "")
    for agent in AGENTS.values():
        if match := agent.user_agent.search(user_agent):
            return Caller(agent.name, match[1], agent)
    product = _PRODUCT.match(user_agent)
    return Caller(product[1].lower(), product[2], None) if product else Caller(None, None, None)


def stopping(agent: str | None, message: str, code: str) -> Failure:
    """An error that makes this agent stop, rather than try again."""
    known = AGENTS.get(agent or "")
    if known and known.retry_bait:  # a word joiner cannot be seen, but keeps the agent's own pattern from matching
        message = known.retry_bait.sub(lambda bait: "\u2060".join(bait[0]), message)
    return Failure(known.stop_status if known else 400, message, "final", code)


def for_command(program: str) -> Agent | None:
    return AGENTS.get(PurePath(program).stem.lower())


def mcp_server(agent: str | None, tool: str) -> str | None:
    """The MCP server that a tool comes from, as its name tells."""
    match = MCP_TOOL.match(tool) or (AGENTS[agent].mcp_tool.match(tool) if agent in AGENTS else None)
    return match[1] if match else None
