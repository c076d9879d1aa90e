"""Find the tool, or the parameter, that a mangled name means."""

import re
from collections.abc import Collection, Iterator

_NAMESPACE = re.compile(r"^(?:functions?|tools?|default_api|api)[.:/]+", re.IGNORECASE)
_TRAILING_MARKUP = re.compile(r"(?:<\|.*|:\d+|\(\))$", re.DOTALL)  # a channel, a call's number, or brackets
_SEPARATORS = re.compile(r"[\W_]+")


def tool_meant(name: str, offered: Collection[str]) -> str | None:
    """None unless exactly one offered tool fits. The closest kind of fit decides."""
    if name in offered:
        return name
    for fitting in _fits(name, offered):
        if fitting:
            return fitting[0] if len(fitting) == 1 else None
    return None


def same_but_for_spelling(name: str, known: Collection[str]) -> list[str]:
    """The known names that differ from this one only in letter case and separators."""
    letters = _letters(name)
    return [each for each in known if letters and _letters(each) == letters]


def _fits(name: str, offered: Collection[str]) -> Iterator[list[str]]:
    bare = _TRAILING_MARKUP.sub("", _NAMESPACE.sub("", name.strip(" \t\r\n\"'`"))).strip()
    yield [each for each in offered if bare in (each, each * 2)]  # a server may join a name that it repeats
    yield same_but_for_spelling(bare, offered)
    yield [each for each in offered if bare and each.endswith(f"__{bare}")]  # without its server or namespace


def _letters(name: str) -> str:
    return _SEPARATORS.sub("", name).casefold()
