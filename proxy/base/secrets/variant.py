"""Keep the credentials in a variant's `env` and `args` out of the store."""

import re
from urllib.parse import urlsplit

from proxy.base.records import RecordedVariant
from proxy.base.secrets.command import secrets_in_words, without_shapes
from proxy.base.secrets.configured import Secret
from proxy.base.secrets.names import is_plain_setting, is_secret_name
from proxy.base.secrets.scrubber import REMOVED, Scrubber, is_no_word
from proxy.base.variant import Variant

_SHORTEST_UNNAMED = 12
_TOML_STRING = "|".join([r'"""(?:\\.|[^\\])*?"{3,5}', r"'''.*?'{3,5}", r'"(?:\\.|[^"\\\n])*"', r"'[^'\n]*'"])
_ASSIGNMENT = re.compile(rf"""(?<!\w)(?P<name>\w++)(?P<glue>["']?[ \t]*=[ \t]*)(?:{_TOML_STRING})""", re.DOTALL)


def secrets_in_variant(variant: Variant | None) -> list[Secret]:
    if variant is None:
        return []
    in_env = [part for name, value in _variables(variant) for part in _secret_parts(name, value)]
    return [*in_env, *_in_args(variant)]


def recorded_variant(variant: Variant | None) -> RecordedVariant | None:
    if variant is None:
        return None
    names = {name for name, value in _variables(variant) if _secret_parts(name, value)}

    def without_value(found: re.Match[str]) -> str:
        """Remove a value by its name, since the value itself can be short, have escapes, or stand in a comment."""
        is_secret = found["name"] in names or is_secret_name(found["name"])
        return f'{found["name"]}{found["glue"]}"{REMOVED}"' if is_secret else found[0]

    text = _ASSIGNMENT.sub(without_value, variant.text)
    for value in _in_args(variant):
        text = re.sub(rf"(?<![\w-]){re.escape(value)}(?![\w-])", REMOVED, text)
    text = without_shapes(Scrubber(secrets_in_variant(variant)).text(text))
    return RecordedVariant(variant.name, variant.digest, text, variant.edits.labels)


def _variables(variant: Variant) -> list[tuple[str, str]]:
    return [pair for changes in (variant.for_all, *variant.by_agent.values()) for pair in changes.env.items()]


def _in_args(variant: Variant) -> set[str]:
    return {value for agent in (None, *variant.by_agent) for value in secrets_in_words(variant.args_for(agent))}


def _secret_parts(name: str, value: str) -> list[str]:
    if is_secret_name(name):
        return [value]
    if "://" in value:
        return _secrets_in_url(value)
    is_like_a_key = len(value) >= _SHORTEST_UNNAMED and is_no_word(value) and not value.startswith(("/", "~", "."))
    if is_like_a_key and len(value.split()) == 1 and not is_plain_setting(name):
        return [value]
    return list(secrets_in_words([value]))


def _secrets_in_url(url: str) -> list[str]:
    try:
        parts = urlsplit(url)
    except ValueError:
        return [url]
    return [part for part in (parts.password or parts.username, parts.query) if part]
