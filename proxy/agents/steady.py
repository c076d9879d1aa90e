"""A prompt's text in the steady form that is the same for every run of one version of it."""

import re
from functools import lru_cache

from proxy.agents import conventions, quirks_of
from proxy.agents.blocks import Block, split
from proxy.agents.volatile import Masker, masked

_OPENING_TAG = re.compile(r"<(\w+)>")
_LIST_BELOW = r"^(?=.*(?:{}))(?P<heading>.*\n\n?)(?P<entries>(?:[^<#\n].*\n?)+)"


# Masking is slow, and one run's prompt differs from the last in a few lines. So texts and lines are both remembered.
@lru_cache(1024)
def steady_text(agent: str | None, text: str) -> str:
    """The text with what is volatile or of the environment masked, and with unordered lists sorted."""
    lines = [_masked_line(agent, line) for line in text.splitlines(keepends=True)]
    return _sorted_lists(agent, "".join(lines)).strip()


@lru_cache(16_384)
def _masked_line(agent: str | None, line: str) -> str:
    details = [*conventions.ENVIRONMENT_DETAILS, *quirks_of(agent).environment_details]
    return masked(details, Masker(agent).text(line))


def _sorted_lists(agent: str | None, text: str) -> str:
    known = quirks_of(agent)
    text = conventions.TAGGED_LIST.sub(lambda match: match[1] + _sorted_elements(match[3]) + match[4], text)
    headings = "|".join([conventions.LIST_HEADING, *known.list_headings])
    headed_list = re.compile(_LIST_BELOW.format(headings), re.IGNORECASE | re.MULTILINE)
    text = headed_list.sub(lambda match: match["heading"] + _sorted_entries(match["entries"]), text)
    if known.inline_list:
        text = known.inline_list.sub(lambda match: ", ".join(sorted(match[0].split(", "))), text)
    return text


def _sorted_elements(block: str) -> str:
    first = _OPENING_TAG.search(block)
    if first is None:
        return _sorted_entries(block)
    rest, elements = split([Block(rf"(?:^[ \t]*)?{first[0]}", rf"</{first[1]}>\n?")], block)
    return "".join(sorted(elements)) + rest if elements else _sorted_entries(block)


def _sorted_entries(block: str) -> str:
    """Bullets, which may run over several lines, or one name a line. Prose is left alone."""
    body = block.rstrip("\n")
    if body.startswith("- "):
        entries = re.split(r"\n(?=- )", body)
    elif " " not in body:
        entries = body.split("\n")
    else:
        return block
    return "\n".join(sorted(entries)) + block[len(body) :]
