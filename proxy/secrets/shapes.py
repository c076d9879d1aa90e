"""What a secret looks like in plain text: by its own prefix, or by the words before it.

Rules for a pattern:
- Its group is the secret, or else the prefix and the match are. A secret holds no `"` or backslash, so JSON stays JSON.
- It never matches or looks across a `}`, so a text can be cut after any `}` and searched in pieces.
- What it reads before it can fail is bounded, so the time is linear.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True, slots=True)
class Found:
    start: int
    end: int
    kind: str
    by_context: bool = False  # it has no shape of its own, so it would not be found where it stands alone


# The prefix, of three or four bytes, is not the end of a word, as `sk-` is in `task-`. A colour code is no word.
_WORD_3, _WORD_4 = (rf"(?:(?<![A-Za-z0-9].{{{n}}})|(?<=[0-9\[][mK].{{{n}}}))" for n in (3, 4))
_HAS_DIGIT = r"(?=[A-Za-z_-]{0,100}+[0-9])"
_HAS_CAPITAL = r"(?=[a-z0-9_-]{0,100}+[A-Z])"
_UNBROKEN = r"(?=[\w-]{0,40}?[A-Za-z0-9]{12})"
_PEM_NAME = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"

_IS = r"""["']?[ ]{0,4}(?::-|:=|=>|[=:])[ ]{0,4}["']?"""
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# It has a long unbroken run with digits and letters, and is not a function that is being called.
_GENERATED = (
    rf"((?=[\w.~+/-]{{0,40}}?(?=[A-Za-z]{{0,24}}[0-9])(?=[0-9]{{0,24}}[A-Za-z])[A-Za-z0-9]{{14}}|{_UUID})"
    r"[\w.~+/-]{20,4000}+=*+)(?![(\[])"
)


def _named(name: str, words: str) -> str:
    """The prefix `name` follows one of the words, perhaps after a hyphen or underscore, and is given a value."""
    endings = "|".join(f"(?<={word}{glue}{name})" for word in words.split() for glue in ("", "[_-]"))
    return f"(?={_IS}[\\w+/-]{{3}})(?i:{endings}){_IS}"


# For each kind: prefixes, and the pattern that follows them.
_SHAPES: dict[str, list[tuple[str, str]]] = {
    "api-key": [
        ("sk-", rf"{_WORD_3}(?<![a-z]-sk-)(?:{_HAS_DIGIT}|(?=ant-|proj-|[A-Za-z]{{32}}))[\w-]{{20,}}"),
        ("sk-", rf"{_WORD_3}{_HAS_DIGIT}{_UNBROKEN}[\w-]{{20,}}"),
        ("sk-", rf"(?:ant|proj|svcacct|admin|or)-{_HAS_DIGIT}{_HAS_CAPITAL}[\w-]{{30,}}"),
        ("csk-", rf"{_WORD_4}\w{{30,}}"),
        ("fw_", rf"{_WORD_3}{_HAS_DIGIT}[A-Za-z0-9]{{22,}}"),
        ("gsk_ lsv2_pt_ lsv2_sk_", r"\w{30,}"),
        ("xai- hf_ pplx- r8_ tvly- tvly-dev- tvly-prod-", r"[A-Za-z0-9]{30,}"),
        ("nvapi- tgp_v1_", r"[\w-]{40,}"),
    ],
    "google-key": [
        ("AIza", r"[\w-]{30,}"),
        ("ya29.", r"[\w.-]{30,}"),
        ("GOCSPX-", r"[\w-]{20,}"),
        ("1//0", r"[\w-]{40,}"),
    ],
    "aws-key": [("AKIA ASIA", r"[A-Z0-9]{16}(?![A-Z0-9])"), ("ABSK", r"[A-Za-z0-9+/]{100,}=*")],
    "github-token": [("ghp_ gho_ ghu_ ghs_ ghr_", r"[A-Za-z0-9]{30,}"), ("github_pat_", r"\w{30,}")],
    "gitlab-token": [("glpat- gldt- glrt- glptt-", r"[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?")],
    "slack-token": [("xox", r"[abeprs]-[\w-]{10,}"), ("xapp-", r"[0-9]-[\w-]{20,}")],
    "stripe-key": [("sk_ rk_", rf"{_WORD_3}(?:live|test)_\w{{16,}}"), ("whsec_", r"[A-Za-z0-9+/]{30,}")],
    "package-token": [("npm_", r"[A-Za-z0-9]{36,}"), ("pypi-AgE dckr_pat_", r"[\w-]{25,}")],
    "service-token": [
        ("dop_v1_ doo_v1_ dor_v1_ dapi sbp_ shpat_ shpss_", r"[a-f0-9]{32,}"),  # DigitalOcean, Databricks, and so on
        ("lin_api_ ntn_", r"[A-Za-z0-9]{40,}"),  # Linear and Notion
        ("hvs. hvb. ATATT3", r"[\w=-]{60,}"),  # Vault and Atlassian
        ("SG.", r"[\w-]{22}\.[\w-]{43}"),  # SendGrid
    ],
    "jwt": [("eyJ", r"[\w-]{8,600}+\.eyJ[\w-]{8,}+\.[\w-]{8,}")],
    "private-key": [
        ("-----BEGIN", rf" {_PEM_NAME}[\sA-Za-z0-9+/=]{{40,20000}}+-----END {_PEM_NAME}"),
        ("AGE-SECRET-KEY-1", r"[A-Z0-9]{58}"),
        ("LS0tLS1CRUdJTiB", r"(?:QUklWQVRF|SU0EgUFJJ|FQyBQUklW|PUEVOU1NI)[A-Za-z0-9+/]{60,}=*"),  # PEM in base64
    ],
    "password": [
        ("://", r"[\w.%+-]{0,64}:([\w.%+~!$*=^&-]{3,128})(?=@[\w.-])"),
        ("PASSWORD=", r"""["']?(?=[A-Za-z_.@#%^*+!-]{0,40}[0-9])([\w.@#%^*+!-]{8,200}+)(?![(\[])"""),
        ("password Password PASSWORD", _IS + _GENERATED),
    ],
    "aws-secret": [("aws_secret_access_key AWS_SECRET_ACCESS_KEY", _IS + r"([A-Za-z0-9+/]{40,})")],
    "secret": [
        ("key Key KEY", _named("key", "api access secret account subscription license master") + _GENERATED),
        ("token Token", _named("token", "api access auth refresh session bot private") + _GENERATED),
        ("secret Secret SECRET TOKEN _KEY", _IS + _GENERATED),
        ("Bearer bearer --api-key --token", "[ =]" + _GENERATED),
        ("uthorization", _IS + r"Basic ([A-Za-z0-9+/]{8,}=*)"),
        ("hooks.slack.com/services/", r"([A-Za-z0-9/]{40,})"),
    ],
    "account": [("account_id account-id account_uuid", f"{_IS}({_UUID})"), ("_account_", f"({_UUID})")],
}
_MOST_COMMON_FIRST = ' etaoinsrlcdpumfh"_,.:g/by-wvkx'

_PEM_EDGE = re.compile(rf"-----(BEGIN|END) {_PEM_NAME}".encode())
# What a diff, a listing, a comment or a string literal puts between two lines. It does not reach the next JSON field.
_GAP = rb'(?:(?!-----|":|:")[^}]){0,200}?'
_PEM_LINES = re.compile(rb"(?:%b[A-Za-z0-9+/]{40,}+=*)++" % _GAP)
_PEM_END = re.compile(_GAP + f"-----END {_PEM_NAME}".encode())
_PEM_LINE = re.compile(rb"[A-Za-z0-9+/]{16,}=*")
_MAX_PEM_BYTES = 20_000

_BASE64 = re.compile(rb"[A-Za-z0-9+/]*=*|[\w-]*=*")
_CAPITAL = re.compile(rb"[A-Z]")
_BLOB_BYTES = 100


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
    for kind, shapes in _SHAPES.items():
        for prefixes, rest in shapes:
            for prefix in prefixes.split():
                rule = _rule(kind, prefix, rest)
                first = prefix[rule.lead].encode()
                rules[first].append(rule)
                branches[first].append(rule.pattern.pattern.removeprefix(re.escape(first)))
    return re.compile(b"|".join(b"%b(?:%b)" % (re.escape(c), b"|".join(branches[c])) for c in branches)), rules


def find_shapes(text: bytes) -> Iterator[Found]:
    """In no order, and they may overlap."""
    any_rule, rules = _rules()
    position = 0
    while hit := any_rule.search(text, position):
        rule, match = next((rule, m) for rule in rules[hit[0][:1]] if (m := rule.pattern.match(text, hit.start())))
        if match.lastindex:
            yield Found(*match.span(1), rule.kind, by_context=True)
            position = match.start(1)  # it may have a shape too, which names it better and may reach further
            continue
        start, position = match.start() - rule.lead, match.end()
        if not _is_in_blob(text, start, position):
            yield Found(start, position, rule.kind)
    if b"PRIVATE KEY" in text:
        yield from _private_keys(text)


def has_prefix_after_backslash(text: bytes) -> bool:
    return bool(_prefix_after_backslash().search(text))


@cache
def _prefix_after_backslash() -> re.Pattern[bytes]:
    prefixes = {prefix for shapes in _SHAPES.values() for some, _ in shapes for prefix in some.split()}
    like_escapes = sorted(re.escape(prefix) for prefix in prefixes if prefix[0] in "befnrt")
    return re.compile(rf"\\(?:{'|'.join(like_escapes)})".encode())


def _is_in_blob(text: bytes, start: int, end: int) -> bool:
    """Enough base64, as in images and signatures, holds any prefix by chance."""
    if start < _BLOB_BYTES or not _BASE64.fullmatch(text, start - _BLOB_BYTES, end):
        return False
    capitals = len(_CAPITAL.findall(text, start - _BLOB_BYTES, start))
    return capitals > _BLOB_BYTES / 5  # unlike a path or a row of dashes


def _private_keys(text: bytes) -> Iterator[Found]:
    """Lines of base64 beside a key's first or last line. The other may have been cut off."""
    done = 0
    for edge in _PEM_EDGE.finditer(text):
        if edge.start() < done:
            continue
        if edge[1] == b"BEGIN" and (lines := _PEM_LINES.match(text, edge.end())):
            done = (_PEM_END.match(text, lines.end()) or lines).end()
            yield from _key_block(text, edge.start(), done)
        elif edge[1] == b"END":
            backwards = text[max(done, edge.start() - _MAX_PEM_BYTES) : edge.start()][::-1]
            done = edge.end()
            if lines := _PEM_LINES.match(backwards):
                yield from _key_block(text, edge.start() - len(lines[0].rstrip(b"=")), done)


def _key_block(text: bytes, start: int, end: int) -> list[Found]:
    if b'"' not in text[start:end]:
        return [Found(start, end, "private-key")]
    return [Found(*line.span(), "private-key") for line in _PEM_LINE.finditer(text, start, end)]
