"""Take out of a request what differs between two runs of one task: dates, folders, process ids, timings and ids."""

import re
from collections.abc import Iterable
from functools import lru_cache, partial

from proxy.agents import AGENTS
from proxy.agents.agent import FOLDER, Agent, Mask, masks
from shims.model import Request, Text

_REMEMBERED_TEXTS = 8192

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_ANYWHERE = masks(
    (r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b", "<id>"),
    (r"\b[a-z]{2,8}_st[0-9a-f]{24}(?:_\d+)?\b", "<id>"),
    (r"\b\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?\b", "<date>"),
    (rf"\b{_WEEKDAY}(?:{_MONTH} +\d\d?,?|\d\d? {_MONTH}) (?:\d\d:\d\d:\d\d \w+ )?\d{{4}}\b", "<date>"),
)
# What a command prints. In a prompt these are meant: "wait 5 seconds" is not "wait 50 seconds".
_IN_RESULTS = masks(
    (r"\b\d+(?:\.\d+)? ?(?:ms|s|secs?|seconds)\b", "<time>"),
    (rf"\b(?:{_MONTH} +\d\d? \d\d:\d\d|\d\d:\d\d:\d\d(?:\.\d+)?)\b", "<time>"),
    (r"(?i)\b(pid[:= ] ?)\d+", r"\1<pid>"),
)


def _known(agent: str | None) -> list[Agent]:
    return [AGENTS[agent]] if agent in AGENTS else list(AGENTS.values())


def folder_pattern(folder: str) -> re.Pattern[str]:
    """Matches a folder as a whole path or the start of one, not as part of another name."""
    return re.compile(rf"(?:(?<![\w.-])|(?<=\\[nt])){re.escape(folder)}(?![\w-]|\.\w)")


def working_folder(agent: str | None, request: Request) -> str | None:
    """The folder that the agent says it is working in."""
    opening = [part.text for message in request.messages[:3] for part in message.parts if isinstance(part, Text)]
    for known in _known(agent):
        for text in (*opening, *request.system):
            if match := known.folder.search(text):
                return match[1].strip()
    return None


def split_injected(agent: str | None, text: str) -> tuple[str, list[str]]:
    """A user message's text as what the user wrote, and the context that the agent put around it."""
    injected: list[str] = []
    for known in _known(agent):
        injected += [match[0] for match in known.injected.finditer(text)]
        text = known.injected.sub("", text)
    return text.strip(), injected


def split_system(agent: str | None, text: str) -> tuple[str, list[str]]:
    """System text as the agent's own prompt, and the context that it put there."""
    pattern = AGENTS[agent].injected_in_system if agent in AGENTS else None
    return (pattern.sub("", text), [match[0] for match in pattern.finditer(text)]) if pattern else (text, [])


class Masker:
    def __init__(self, agent: str | None, folders: Iterable[str | None] = (), patterns: Iterable[str] = ()) -> None:
        """`patterns` are the user's own masks."""
        longest_first = sorted({folder.rstrip("/") for folder in folders if folder} - {""}, key=len, reverse=True)
        every = [
            *((re.compile(pattern), "<masked>") for pattern in patterns),
            *((folder_pattern(folder), FOLDER) for folder in longest_first),
            *(mask for known in _known(agent) for mask in known.volatile),
            *_ANYWHERE,
        ]
        # Every request repeats the history, so each text is masked once.
        self.text = lru_cache(_REMEMBERED_TEXTS)(partial(_masked, every))
        self.result = lru_cache(_REMEMBERED_TEXTS)(partial(_masked, [*every, *_IN_RESULTS]))


def _masked(with_masks: list[Mask], text: str) -> str:
    for pattern, replacement in with_masks:
        text = pattern.sub(replacement, text)
    return text
