"""Look for all the shapes of secret in one pass over plain text.

Each shape is a prefix and a pattern for the rest. They are joined into one expression, which finds the next place where
any of them matches. The few rules that begin with that character are then tried singly, to learn which it was.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from proxy.base.secrets.shapes import SHAPES

_MOST_COMMON_FIRST = ' etaoinsrlcdpumfh"_,.:g/by-wvkx'
_BASE64 = re.compile(rb"[A-Za-z0-9+/]*=*|[\w-]*=*")
_CAPITAL = re.compile(rb"[A-Z]")
_BLOB_BYTES = 100


@dataclass(frozen=True, slots=True)
class Found:
    start: int
    end: int
    kind: str
    by_context: bool = False  # it has no shape of its own, so it would not be found where it stands alone


@dataclass(frozen=True, slots=True)
class _Rule:
    kind: str
    lead: int  # bytes of the prefix before the match, which begins at the prefix's rarest character
    pattern: re.Pattern[bytes]


def _rule(kind: str, prefix: str, rest: str) -> _Rule:
    lead = max(range(len(prefix)), key=lambda n: (_MOST_COMMON_FIRST + prefix[n]).index(prefix[n]))
    return _Rule(kind, lead, re.compile(f"{re.escape(prefix[lead:])}(?<={re.escape(prefix)}){rest}".encode()))


@cache
def _rules() -> tuple[re.Pattern[bytes], dict[bytes, list[_Rule]]]:
    """One pattern for all rules, and the rules by their first character.

    `re` skips quickly to a character with which some branch begins, so rare ones make the search several times as fast.
    """
    rules, branches = defaultdict(list), defaultdict(list)
    for kind, shapes in SHAPES.items():
        for prefixes, rest in shapes:
            for prefix in prefixes.split():
                rule = _rule(kind, prefix, rest)
                first = prefix[rule.lead].encode()
                rules[first].append(rule)
                branches[first].append(rule.pattern.pattern.removeprefix(re.escape(first)))
    return re.compile(b"|".join(b"%b(?:%b)" % (re.escape(c), b"|".join(branches[c])) for c in branches)), rules


def find_shapes(text: bytes) -> Iterator[Found]:
    """The secrets that have a known shape. They come in no order, and may overlap."""
    any_rule, rules = _rules()
    position = 0
    while hit := any_rule.search(text, position):
        position = hit.start() + 1  # a context may hold another secret, and its own may have a shape too
        for rule in rules[hit[0][:1]]:
            if not (match := rule.pattern.match(text, hit.start())):
                continue
            if match.lastindex:
                yield Found(*match.span(1), rule.kind, by_context=True)
                continue
            start, position = match.start() - rule.lead, match.end()
            if not _is_in_blob(text, start, position):
                yield Found(start, position, rule.kind)
            break


def has_prefix_after_backslash(text: bytes) -> bool:
    return bool(_prefix_after_backslash().search(text))


@cache
def _prefix_after_backslash() -> re.Pattern[bytes]:
    prefixes = {prefix for shapes in SHAPES.values() for some, _ in shapes for prefix in some.split()}
    like_escapes = sorted(re.escape(prefix) for prefix in prefixes if prefix[0] in "befnrt")
    return re.compile(rf"\\(?:{'|'.join(like_escapes)})".encode())


def _is_in_blob(text: bytes, start: int, end: int) -> bool:
    """Enough base64, as in images and signatures, holds any prefix by chance."""
    if start < _BLOB_BYTES or not _BASE64.fullmatch(text, start - _BLOB_BYTES, end):
        return False
    capitals = len(_CAPITAL.findall(text, start - _BLOB_BYTES, start))
    return capitals > _BLOB_BYTES / 5  # unlike a path or a row of dashes
