"""Take out of a request what differs between two runs of one task: dates, folders, process ids, timings and ids."""

import re
from collections.abc import Iterable
from functools import lru_cache, partial

from proxy.agents import conventions, quirks_of
from proxy.agents.agent import FOLDER, Mask
from proxy.agents.blocks import split
from shims.model import Request, Text

_REMEMBERED_TEXTS = 8192


def folder_pattern(folder: str) -> re.Pattern[str]:
    """Matches a folder as a whole path or the start of one, not as part of another name."""
    return re.compile(rf"(?:(?<![\w.-])|(?<=\\[nt])){re.escape(folder)}(?![\w-]|\.\w)")


def working_folder(agent: str | None, request: Request) -> str | None:
    """The folder that the agent says it is working in."""
    pattern = quirks_of(agent).folder
    if pattern is None:
        return None
    opening = [part.text for message in request.messages[:3] for part in message.parts if isinstance(part, Text)]
    for text in (*opening, *request.system):
        if match := pattern.search(text):
            return match[1].strip()
    return None


def split_injected(agent: str | None, text: str) -> tuple[str, list[str]]:
    """A user message's text as what the user wrote, and the context that the agent put around it."""
    own, injected = split(quirks_of(agent).injected, text)
    return own.strip(), injected


def split_system(agent: str | None, text: str) -> tuple[str, list[str]]:
    """System text as the agent's own prompt, and the context that it put there."""
    return split(quirks_of(agent).injected_in_system, text)


class Masker:
    def __init__(self, agent: str | None, folders: Iterable[str | None] = (), patterns: Iterable[str] = ()) -> None:
        """`patterns` are the user's own masks."""
        longest_first = sorted({folder.rstrip("/") for folder in folders if folder} - {""}, key=len, reverse=True)
        every = [
            *((re.compile(pattern), "<masked>") for pattern in patterns),
            *((folder_pattern(folder), FOLDER) for folder in longest_first),
            *quirks_of(agent).volatile,
            *conventions.VOLATILE,
        ]
        # Every request repeats the history, so each text is masked once.
        self.text = lru_cache(_REMEMBERED_TEXTS)(partial(masked, every))
        self.result = lru_cache(_REMEMBERED_TEXTS)(partial(masked, [*every, *conventions.VOLATILE_IN_RESULTS]))


def masked(with_masks: list[Mask], text: str) -> str:
    for pattern, replacement in with_masks:
        text = pattern.sub(replacement, text)
    return text
