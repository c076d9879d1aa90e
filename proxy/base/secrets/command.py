"""Remove credentials from what a user typed for a run: its command, its check and its tags."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import pairwise

from msgspec.structs import astuple, replace

from proxy.base.records import Evidence, Run, Session
from proxy.base.secrets.configured import Secret
from proxy.base.secrets.names import ends_in_secret
from proxy.base.secrets.scrubber import REMOVED, Scrubber, is_no_word
from proxy.base.secrets.search import find_secrets, replaced

_FLAG = re.compile(r"--?(?!no-)[A-Za-z][\w-]*")
# Within one word, which may be a whole script: --flag VALUE, NAME=VALUE, "name": "VALUE" or a header.
_NAMED_VALUE = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]++)(?P<glue>["']?=|["']?: ?| +)["']?(?:(?:Bearer|Basic|Token) +)?"""
    r"""(?=(?P<value>[^\s"'&;$<`-][^\s"'&;]{0,4000}))"""
)
_PRINTED_PASSWORD = re.compile(r"""(passw(?:or)?d=)(?![\w.]*passw)[^\s"'&;,()\[\]$<]++(?![,(\[)])""", re.IGNORECASE)
_ORDINARY_NAME = re.compile(r"(?:-*|.*(?:sort|cache|primary|foreign|issue|partition|public)[_-]?)key", re.IGNORECASE)


def secrets_in_environment(environ: Mapping[str, str]) -> list[Secret]:
    return [value for name, value in environ.items() if ends_in_secret(name)]


def secrets_in_words(words: list[str]) -> set[str]:
    after_flags = {value for flag, value in pairwise(words) if _flag_takes_secret(flag, value)}
    return after_flags | {match["value"] for word in words for match in _named_secrets(word)}


def scrubbed_session(session: Session, known: Iterable[Secret] = ()) -> Session:
    """A copy that can be stored or shared."""
    run = session.run
    typed = [*run.command, run.check or ""] if run else []
    in_tags = {value for name, value in session.tags.items() if _is_secret(name, value, is_explicit=False)}
    secrets = [*known, *secrets_in_words(typed), *in_tags]
    clean = partial(scrubbed_text, known=secrets)

    def clean_run(run: Run) -> Run:
        evidence = run.evidence and Evidence(*(scrubbed_evidence(text, secrets) for text in astuple(run.evidence)))
        command, check = scrubbed_command(run.command, secrets), run.check and clean(run.check)
        return replace(run, command=command, check=check, evidence=evidence)

    tags = {clean(name): REMOVED if value in in_tags else clean(value) for name, value in session.tags.items()}
    return replace(session, tags=tags, run=run and clean_run(run))


def scrubbed_command(words: list[str], known: Iterable[Secret]) -> list[str]:
    clean = partial(scrubbed_text, known=[*known, *secrets_in_words(words)])
    later = [REMOVED if _flag_takes_secret(flag, word) else clean(word) for flag, word in pairwise(words)]
    return [*map(clean, words[:1]), *later]


def scrubbed_text(text: str, known: Iterable[Secret]) -> str:
    return without_shapes(_without_named(Scrubber(known).text(text)))


def scrubbed_evidence(text: str, known: Iterable[Secret]) -> str:
    """Scrub an output or a diff. Only a password goes for its name alone: in code, `token=token` is no secret."""
    return _PRINTED_PASSWORD.sub(rf"\1{REMOVED}", without_shapes(Scrubber(known).text(text)))


def scrubbed_tags(tags: dict[str, str], known: Iterable[Secret]) -> dict[str, str]:
    bearer = Session(id="", name="", named_by="user", started_at=0, last_at=0, tags=tags)
    return scrubbed_session(bearer, known).tags


def _is_secret(name: str, value: str, *, is_explicit: bool) -> bool:
    """`is_explicit`: the value is certainly that of the name, and is not the next word of a sentence."""
    if not ends_in_secret(name) or value.startswith((REMOVED, "[masked:")):
        return False
    if is_explicit and not _ORDINARY_NAME.fullmatch(name):
        return True
    return len(value) >= 16 or (len(value) >= 8 and is_no_word(value))


def _flag_takes_secret(flag: str, word: str) -> bool:
    is_value = not word.startswith("-") and len(word.split()) == 1
    return bool(_FLAG.fullmatch(flag)) and is_value and _is_secret(flag, word, is_explicit=True)


def _named_secrets(text: str) -> list[re.Match[str]]:
    found = []
    for match in _NAMED_VALUE.finditer(text):
        name, is_flag = match["name"], bool(_FLAG.fullmatch(match["name"]))
        if not is_flag and match["glue"].isspace():
            continue
        if _is_secret(name, match["value"], is_explicit=is_flag or match["glue"] == "="):
            found.append(match)
    return found


def _without_named(text: str) -> str:
    parts, position = [], 0
    for match in _named_secrets(text):
        if match.start("value") >= position:
            parts += [text[position : match.start("value")], REMOVED]
            position = match.end("value")
    return "".join([*parts, text[position:]])


def without_shapes(text: str) -> str:
    data = text.encode(errors="surrogatepass")
    marks = [(secret.start, secret.end, REMOVED.encode()) for secret in find_secrets(data)]
    return replaced(data, marks).decode(errors="surrogatepass")
