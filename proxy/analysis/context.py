import re

_IN_SYSTEM = {
    "gemini": re.compile(
        r"^(?:---\n\n)?(?:# Contextual Instructions [\s\S]*?)?<loaded_context>$[\s\S]*</loaded_context>", re.M
    ),
    "opencode": re.compile(r"^Instructions from: [\s\S]*?(?=^Skills provide specialized|\Z)", re.M),
    "claude": re.compile(r"^gitStatus: [\s\S]*", re.M),
}


def split_system(agent: str | None, text: str) -> tuple[str, list[str]]:
    pattern = _IN_SYSTEM.get(agent or "")
    return (pattern.sub("", text), [match[0] for match in pattern.finditer(text)]) if pattern else (text, [])


def mcp_server(agent: str | None, tool: str) -> str | None:
    match = re.match(r"mcp__(.+?)__|mcp_([^_]+)_", tool)
    return match and (match[1] or match[2])
