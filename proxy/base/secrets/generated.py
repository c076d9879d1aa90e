"""Whether a value looks as if a machine drew it at random, and not like words, code or a path."""

import re
from operator import ne

UUID = re.compile(rb"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")

_SHORTEST_WORD = 16
_SAMPLE = 80  # bytes of a value that are enough to judge it
_IN_LONG_WORD = re.compile(rb"""[0-9A-Z](?:[^\s"']{7}|(?<=[^\s"']{8}))""")
_MIXED_RUN = re.compile(rb"(?=[A-Za-z]{0,24}[0-9])(?=[0-9]{0,24}[A-Za-z])[A-Za-z0-9]{14}")
_IDENTIFIER = re.compile(rb"(?=.*[A-Z][a-z]{3})(?:[A-Z]?[a-z]{2,}+|[A-Z](?![a-z])|[0-9]{1,5}+(?![a-z])|[._])++")
_HAS_WORDS = re.compile(rb"[a-z]{5}.*[a-z]{5}|[a-z]\.[A-Z_]{6}|[a-z]{7}")
_FILE_OR_URL = re.compile(rb"://|/.*\.[a-z]{2,4}\Z|\A.?/[A-Za-z][a-z]{2,}/")
_RANGE = re.compile(rb"a-z|A-Z|0-9")  # as in a regular expression
_ODD_SIGNS = frozenset(b"!@#$%^&*")

_SIGN, _SMALL, _CAPITAL, _DIGIT = range(4)
_KIND_OF_BYTE = bytes(
    _SMALL * byte.islower() + _CAPITAL * byte.isupper() + _DIGIT * byte.isdigit()
    for byte in (bytes([number]) for number in range(256))
)
_AS_IN_WORDS = [
    bytes(change)
    for change in ((_CAPITAL, _SMALL), (_SIGN, _SMALL), (_SMALL, _SIGN), (_SIGN, _CAPITAL), (_CAPITAL, _SIGN))
]


def may_hold_generated(text: bytes) -> bool:
    """A quick look, which most text fails: is there a digit or a capital within a long word?"""
    return bool(_IN_LONG_WORD.search(text))


def is_generated_word(value: bytes) -> bool:
    if len(value) < _SHORTEST_WORD:
        return False
    return bool(UUID.search(value) or _MIXED_RUN.search(value, 0, _SAMPLE)) or _is_jumbled(value)


def is_generated_with_signs(value: bytes) -> bool:
    has_many_signs = len(_ODD_SIGNS.intersection(value)) >= 3 and _kinds(value).count(_DIGIT) >= 3
    return (has_many_signs or _is_jumbled(value)) and not (_RANGE.search(value) or is_file_or_url(value))


def is_generated_password(value: bytes) -> bool:
    """Without quotes round it, a value needs one of the signs that set a password apart from code."""
    return bool(_ODD_SIGNS.intersection(value)) and is_generated_with_signs(value)


def is_identifier(value: bytes) -> bool:
    """Words in camel case. Random letters may fall into that pattern too, but have fewer vowels."""
    vowels = sum(map(value.count, b"aeiouy"))
    return vowels >= 0.25 * _kinds(value).count(_SMALL) and bool(_IDENTIFIER.fullmatch(value))


def is_file_or_url(value: bytes) -> bool:
    return bool(_FILE_OR_URL.search(value, 0, 200))


def _is_jumbled(value: bytes) -> bool:
    """Whether the value changes between small letters, capitals, digits and signs far more often than words do."""
    kinds = _kinds(value)
    rarer_case = min(kinds.count(_SMALL), kinds.count(_CAPITAL))
    if not rarer_case:
        return False
    is_evenly_mixed = len(kinds) >= _SHORTEST_WORD and rarer_case >= 0.25 * len(kinds)
    if is_evenly_mixed and not (_HAS_WORDS.search(value, 0, _SAMPLE) or is_identifier(value)):
        return True
    changes = sum(map(ne, kinds, kinds[1:])) - sum(map(kinds.count, _AS_IN_WORDS))
    return changes >= 0.3 * len(kinds)


def _kinds(value: bytes) -> bytes:
    return value[:_SAMPLE].translate(_KIND_OF_BYTE)
