"""What holds for any client, because a standard says so or because most agents have come to do it alike.

What only one agent does belongs in that agent's file.
"""

import re

from proxy.agents.agent import masks
from proxy.agents.blocks import Block, tagged
from proxy.agents.sections import Section
from shims.model import Request

# In a User-Agent: the name of an SDK, an HTTP client or a gateway, which says nothing of the program behind it.
LIBRARY = re.compile(
    r"openai|anthropic|genai|sdk|http|python|curl|node|fetch|undici|axios|^(?:ai|bun|deno|java)$"
    r"|litellm|gateway|proxy|router|portkey|shimtap"
)

# The first that is present names the session of a client with no such header of its own.
SESSION_HEADERS = ("session-id", "session_id", "thread-id", "x-parent-session-id", "x-session-id", "x-session-affinity")

# For a client that we do not know. An agent that we know lists its own tools.
CORE_TOOLS = frozenset(
    {"read", "read_file", "write", "write_file", "edit", "edit_file", "glob", "grep", "bash", "shell"}
)
PLAN_TOOLS = frozenset({"todowrite", "TodoWrite", "todo_write", "write_todos"})
DELEGATING_TOOLS = frozenset({"task", "Task"})
INJECTED = tagged("system-reminder")
# As the Agent Skills standard lists a skill.
LISTED_SKILLS = Section(
    "skill",
    r"<skill>\s*<(?:id|name)>([^<]{1,200})<",
    "</skill>",
    within=Block("^<available_skills>$", "^</available_skills>"),
)
FOLDER = re.compile(r"[Ww]orking directory: (.+)")
TELLING_ARGUMENTS = ("command", "pattern", "query", "url", "file_path", "path", "description", "prompt")

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
VOLATILE = masks(
    (r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b", "<id>"),
    (r"\b[a-z]{2,8}_st[0-9a-f]{24}(?:_\d+)?\b", "<id>"),
    (r"\b\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?\b", "<date>"),
    (rf"\b{_WEEKDAY}(?:{_MONTH} +\d\d?,?|\d\d? {_MONTH}) (?:\d\d:\d\d:\d\d \w+ )?\d{{4}}\b", "<date>"),
)
# What a command prints. In a prompt these are meant: "wait 5 seconds" is not "wait 50 seconds".
VOLATILE_IN_RESULTS = masks(
    (r"\b\d+(?:\.\d+)? ?(?:ms|s|secs?|seconds)\b", "<time>"),
    (rf"\b(?:{_MONTH} +\d\d? \d\d:\d\d|\d\d:\d\d:\d\d(?:\.\d+)?)\b", "<time>"),
    (r"(?i)\b(pid[:= ] ?)\d+", r"\1<pid>"),
)

ENVIRONMENT_DETAILS = masks(
    (r"(?m)^x-anthropic-billing-header:.*\n?", ""),  # addressed to Anthropic's API, not to the model
    (r"(?i)\b((?:working|current|project|workspace) (?:directory|folder)(?: is)?:? |cwd: ?)[/~]\S*", r"\1<cwd>"),
    (r"(?i)\b(current (?:month|year) is )(?:[a-z]+ )?\d{4}", r"\1<date>"),
    (r"\b\d\d?:\d\d:\d\d(?: [AP]M)?\b", "<time>"),
    # As the Agent Skills standard lists a skill.
    (r"<location>[^<\n]*[/\\]([^<\n/\\]+)[/\\]SKILL\.md", r"<location><skills>/\1/SKILL.md"),
)
TAGGED_LIST = re.compile(r"(<(available_\w+)>[ \t]*\n)((?:(?!<available_\w+>[ \t]*\n)[\s\S])*?)(</\2>)")
LIST_HEADING = "available (?:skills|agent types|agents|tools)"


def context_files(within: Block) -> tuple[Section, ...]:
    """Files and their imports, as Gemini CLI and the agents that descend from it mark them."""
    path = r"[^<>\n]+"  # it stops at the next mark, so a long line of unclosed ones is read only once
    return (
        Section("file", r"^--- Context from: (.+) ---$", r"^--- End of Context from: .+", within),
        Section(
            "file", f"<!-- Imported from: ({path}) -->", f"<!-- End of import from: {path} -->", within, nests=True
        ),
    )


def asks_for_a_title(request: Request) -> bool:
    return not request.tools and any("title generator" in text[:300].lower() for text in request.system[:1])
