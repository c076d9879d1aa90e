"""What the proxy needs to know of an agent."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from proxy.agents.blocks import Block
from proxy.agents.launching import Endpoint, Launch, OwnFolder, Wiring
from proxy.agents.sections import Section
from proxy.base.records import Purpose
from proxy.base.settings.agents import AgentTable
from shims.model import Json, Request

FOLDER = "<cwd>"  # stands in for the working folder
MCP_TOOL = re.compile(r"mcp__(.+?)__")

Mask = tuple[re.Pattern[str], str]  # volatile text, and what stands in for it


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentQuirks:
    """How to read one client's requests. These come on top of the conventions in `conventions.py`."""

    core_tools: frozenset[str] = frozenset()  # those that read, search, edit, run commands and load other tools
    plan_tools: frozenset[str] = frozenset()
    delegating_tools: frozenset[str] = frozenset()
    mcp_tool: re.Pattern[str] = MCP_TOOL  # its group is the server that the tool comes from
    telling_arguments: tuple[str, ...] = ()  # those that best say what a tool call does, the best first
    exit_code: re.Pattern[str] | None = None  # in a tool result; its group is a command's exit code
    shell_call: Callable[[str], tuple[str, Json]] | None = None  # runs a command, where no tool plainly does
    # From a response's headers: each period of a subscription's allowance, and the share of it that is used.
    allowance: Callable[[Mapping[str, str]], Iterator[tuple[str, float]]] | None = None

    injected: tuple[Block, ...] = ()  # context that the agent, not the user, put into a user message
    injected_in_system: tuple[Block, ...] = ()  # the user's own files and state, inside its system prompt
    commands: tuple[Block, ...] = ()  # in a user message: a command such as /context, and its output
    summary: re.Pattern[str] | None = None  # opens a user-role text that stands for a compacted history
    sections: tuple[Section, ...] = ()  # in system text and injected context: text whose source it names
    sections_in_results: tuple[Section, ...] = ()  # such text that it adds to a tool's result
    deferred_tools: tuple[Section, ...] = ()  # where it only names a tool, which the model can then load

    folder: re.Pattern[str] | None = None  # its group is the working folder
    volatile: tuple[Mask, ...] = ()  # what differs between two runs of one task
    # Replay must not ignore these, since they can change what an agent does, but they make no new prompt version.
    environment_details: tuple[Mask, ...] = ()
    list_headings: tuple[str, ...] = ()  # words in the line above a list whose order means nothing
    inline_list: re.Pattern[str] | None = None  # such a list within a line, with commas


@dataclass(frozen=True, slots=True, kw_only=True)
class Agent:
    """One coding agent: how to tell it from other clients, read what it sends, and start it."""

    name: str  # also its command
    title: str
    package: str  # as npx or uvx takes it
    is_on_npm: bool = True  # if not, a package of that name there is a stranger's
    other_names: tuple[str, ...] = ()  # more commands or packages that start it
    table: AgentTable | None = None  # if the config declares it

    user_agent: re.Pattern[str] | None = None  # its group is the version
    # For when the User-Agent is an SDK's or a gateway's. No other client may show these signs.
    own_headers: tuple[str, ...] = ()
    own_prompt: re.Pattern[str] | None = None  # opens its system prompt

    session_headers: tuple[str, ...] = ()  # the first that is present names the session
    purpose: Callable[[Request, Mapping[str, str]], Purpose | None]  # None: a main turn, if it offers tools
    quirks: AgentQuirks
    choosing_a_model: tuple[Purpose, ...] = ()  # side calls whose answer decides only which model a turn asks for

    stop_status: int = 400  # an error that it soon gives up on
    retry_bait: re.Pattern[str] | None = None  # words in an error that make it try again, whatever the status
    opening_tokens: int  # about the size of its first request on a model that it does not know
    dies_on_overflow: bool = False  # even when it is told the window

    own_folder: OwnFolder
    # From a prompt and a model: one task, with every command approved and no question asked. It is not yet wired.
    headless: Callable[[str, str | None], Launch]
    launch: Callable[[Wiring], Launch]
    recipe: Callable[[Endpoint], str] | None  # shell lines that point it at a running proxy
    login_recipe: Callable[[Endpoint], str] | None = None  # the same, for a user with a subscription
    own_edits: Mapping[str, str] = field(default_factory=dict)  # for such a user: its setting for a variant's key

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, self.package, *self.other_names


def masks(*pairs: tuple[str, str]) -> tuple[Mask, ...]:
    return tuple((re.compile(pattern), replacement) for pattern, replacement in pairs)


def config_folder(name: str) -> tuple[str, str]:
    """A mask for the path that leads to an agent's own folder, which moves with HOME."""
    return rf"""(?:{FOLDER}|(?<![^\s`'"(>])(?=/))[^\s`'"(<>]*/{re.escape(name)}\b""", f"<home>/{name}"


def number(header: str) -> float | None:
    return float(header) if re.fullmatch(r"\d{1,9}(?:\.\d{1,20})?", header.strip()) else None
