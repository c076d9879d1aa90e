"""Find a secret that has no shape of its own, by its nearness to a telling name.

There are too many ways to give a name a value for a list of them. So from each telling name, such as `API_KEY`, the
text is read on for a few words, up to the first value that looks `generated`. That is a secret unless:

- the way there leads to something else, as in `token_id = ...` or `"name": "get_token", "id": ...` (`_value_after`);
- what stands before the name makes it harmless, as in `cache_key` (`_is_innocent`);
- nothing binds the value to the name, as in prose or the next line of a log (`_is_too_loose`).

Like the patterns in `shapes`, this reads a bounded stretch for each name and never looks across a `}`.
"""

import re
from collections.abc import Iterator

from proxy.base.secrets.generated import (
    UUID,
    is_file_or_url,
    is_generated_password,
    is_generated_with_signs,
    is_generated_word,
    is_identifier,
    may_hold_generated,
)

_REACH = 200  # bytes between a name and its value, which leaves room for aligned columns and indents
_MOST_WORDS = 5
_LONGEST_WORD = 40
_LONGEST_VALUE = 4000

TELLING_NAME = re.compile(
    rb"key|token|s(?:ecret|ig(?==))|p(?:ass(?:word|wd|phrase)?|wd?|at|sk)|c(?:red(?:ential)?|ookie)|auth(?:orization)?"
    rb"|bearer|login|identified by"
)
_QUALIFIER = re.compile(rb"([A-Z]?[a-z0-9]+|[A-Z0-9]+)[_ -]?\Z")
_WORD = re.compile(rb"[\w+/][\w.~+/-]{0,%d}+" % _LONGEST_VALUE)
_PARTS = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PADDING = re.compile(rb"={0,2}")
_SIGNS_TOO = rb"[!#-&(-\[\]-|~]{12,200}+"  # printable, but no quote, `\` or `}`
# A quote that follows a word opens nothing, whether or not it is escaped.
_QUOTED = re.compile(rb"""(?<!\w[\w\\]["'])%b(?=["'])""" % _SIGNS_TOO)
# Up to the next space, as in a .env file, unless further fields come first, as in a query.
_UNQUOTED = re.compile(rb"""(?:=|: )(?![>=])(?![^\s}]{0,200}[&;]\w{3,40}=)(%b)(?![^\s"])""" % _SIGNS_TOO)
_NEXT_IN_LIST = re.compile(rb"""["']?,\s{0,40}["']?|\s{1,40}- ["']?""")
_NEXT_ARGUMENT = re.compile(rb"""["'], ?["']""")

_DEAD_END = re.compile(rb"\}|[.!?]\s(?<!\?\?\s)|(?<!:)(?<!:\r)\n\s*\n")
_NEW_ITEM = re.compile(rb"[,;\n]|&(?!')")
_BINDS = re.compile(rb"""[=:(>,\\|"'`]""")
_ASSIGNS = re.compile(rb"[=:({>]")


def _words(text: str) -> frozenset[bytes]:
    return frozenset(text.encode().split())


# Names that count only where they begin a word or a part of one, as in DB_PW.
_ABBREVIATIONS = _words("pw pwd pat psk sig cred")
# Names so common in prose that a space alone does not bind them to a value.
_COMMON = _words("key auth pass")
# What makes each name innocent by standing before it. A `cache_key` is no secret, but a `cache_password` is.
_INNOCENT_QUALIFIERS = {
    b"key": _words(
        "cache primary foreign sort partition idempotency public pub publishable row object s3 dedupe dedup lookup "
        "hash host routing unique shard group issue project mon tur hot socket page next continuation cursor"
    ),
    b"token": _words("page next continuation pagination cursor sync resume idempotency"),
    b"pass": _words("by com sur"),
}
# A value after one of these words is about the secret, or about something else.
_OTHER_THINGS = _words(
    "id ids uuid guid sha hash h md digest checksum fingerprint commit rev revision version file path dir url uri http "
    "https endpoint address name arn ref etag request trace user count length size chars error masked removed "
    "integrity image uses"
)
# Words that lead on to the value, even in the next line or field.
_LEAD_ON = _words("value val default is to or else return type string str bearer b r u")


def find_labelled(text: bytes) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of each secret."""
    text = text.replace(rb"\n", b" \n")  # an escaped line break is no letter of the next word. No position moves
    done = 0
    for name in TELLING_NAME.finditer(text.lower()):
        end = _end_of_name(text, name)
        if end is None or end <= done or not may_hold_generated(text[end : end + _REACH + 20]):
            continue
        span = _value_after(text, end)
        if not span or _is_innocent(text, name) or _is_too_loose(text, name, end, span):
            continue
        kind = "password" if name[0].startswith((b"pass", b"pw")) else "secret"
        is_plural = end > name.end()
        while span:
            yield *span, kind
            done = span[1]
            span = _next_in_list(text, done) if is_plural else None


def _end_of_name(text: bytes, name: re.Match[bytes]) -> int | None:
    """None if this is a piece of another word, as in `keyboard`."""
    start, end = name.span()
    if text[end : end + 1] in (b"s", b"S") and not text[end + 1 : end + 2].islower():
        end += 1
    following = text[end : end + 1]
    if following.islower() or (following.isupper() and text[start:end].isupper()):
        return None
    if name[0] in _ABBREVIATIONS and not _begins_part(text[start - 1 : start], text[start : start + 1]):
        return None
    return end


def _begins_part(before: bytes, first: bytes) -> bool:
    return not before.isalnum() or (before.islower() and first.isupper())


def _is_innocent(text: bytes, name: re.Match[bytes]) -> bool:
    """Whether the name is a part of `cache_key`, Go's `--- PASS`, the mark of a masked secret, or the like."""
    before = text[max(name.start() - _LONGEST_WORD, 0) : name.start()]
    if b"[masked:" in before.rpartition(b"]")[2] or before.endswith(b"--- "):
        return True
    if text[name.start() : name.end()].isupper():  # an environment variable is taken at its word
        return False
    qualifier = _QUALIFIER.search(before)
    return bool(qualifier and qualifier[1].lower() in _INNOCENT_QUALIFIERS.get(name[0], ()))


def _value_after(text: bytes, start: int) -> tuple[int, int] | None:
    """Walk word by word from the end of a name to a generated value, or to a sign that the name has none."""
    position = start
    is_led_on = True  # the word before belongs to the name or leads on from it, so a value needs no `=`
    is_new_item = False  # a comma or a line break has been passed, after which only words that lead on may come
    for _ in range(_MOST_WORDS + 1):
        found = _WORD.search(text, position, start + _REACH)
        if not found:
            return None
        gap, word = text[position : found.start()], found[0]
        if _DEAD_END.search(gap) or text.startswith(b"@", start):  # `@` pins a version
            return None
        is_suffix = position == start and gap in (b"", b"-", b".")
        if not is_suffix and (span := _generated_at(text, position, found.start())):
            follows_user = b"(" in text[start:position] and _NEXT_ARGUMENT.fullmatch(gap)  # as in auth=("me", "...")
            return span if is_led_on or follows_user or _ASSIGNS.search(gap) else None
        position = found.end()
        if gap.endswith(b"<") and word.startswith(b"/"):  # a closing tag
            continue
        last_part = b"".join(_PARTS.findall(word)[-1:]).lower()
        if len(word) > _LONGEST_WORD or word.endswith(b".") or last_part in _OTHER_THINGS:
            return None
        is_new_item |= bool(_NEW_ITEM.search(gap))
        if is_new_item and last_part not in _LEAD_ON:
            return None
        is_flag = gap.endswith((b" -", b" --"))
        is_led_on = is_suffix or is_flag or last_part in _LEAD_ON
    return None


def _generated_at(text: bytes, gap_start: int, start: int) -> tuple[int, int] | None:
    """The value whose first word is at `start`. One with signs in it may begin before that."""
    quote = max(text.rfind(b'"', gap_start, start), text.rfind(b"'", gap_start, start))
    if quote >= 0:
        quoted = _QUOTED.match(text, quote + 1)
        if quoted and quoted.end() > start and is_generated_with_signs(quoted[0]):
            return quoted.span()
    elif (unquoted := _UNQUOTED.match(text, gap_start)) and is_generated_password(unquoted[1]):
        return unquoted.span(1)
    word = _WORD.match(text, start)
    assert word
    value = word[0].rstrip(b".")
    end = start + len(value)
    if not is_generated_word(value) or is_file_or_url(text[start - 1 : end]):
        return None
    if text.startswith((b"(", b"["), end) or (text[start - 1] in b" (<[" and is_identifier(value)):
        return None
    padding = _PADDING.match(text, end)
    assert padding
    return start, padding.end()


def _is_too_loose(text: bytes, name: re.Match[bytes], name_end: int, value: tuple[int, int]) -> bool:
    """Whether the value only happens to follow, as a commit does in the next line of a log or in brackets."""
    gap = text[name_end : value[0]]
    if gap.endswith((b" (", b" [")):
        return True
    if b"\n" in gap and not _BINDS.search(gap):
        return True
    before = text[max(name.start() - 4, 0) : name.start()].lower()
    is_qualified = before[-1:].isalpha() or before.endswith((b"_", b"-", b"api "))
    if is_qualified or name[0] not in _COMMON:
        return False
    return gap.isspace() or bool(UUID.fullmatch(text, *value))


def _next_in_list(text: bytes, position: int) -> tuple[int, int] | None:
    comma = _NEXT_IN_LIST.match(text, position)
    if comma and _WORD.match(text, comma.end()):
        return _generated_at(text, position, comma.end())
    return None
