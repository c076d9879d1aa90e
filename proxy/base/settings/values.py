"""The kinds of value that settings take, each with its check."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    SecretStr,
)
from pydantic_settings import NoDecode

from shims.profile import PROFILES
from shims.registry import DIALECTS

OFFLINE = "offline"


def _one_of(choices: dict[str, Any]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in choices:
            raise ValueError(f"'{name}' is not one of {', '.join(choices)}")
        return name

    return AfterValidator(check)


def is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and " " not in text
    except ValueError:
        return False


def _url(text: str) -> str:
    if text != OFFLINE and not is_url(text):
        raise ValueError("must be an http:// or https:// URL")
    return text


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"'{text}' is not a regular expression: {error}") from None
    return text


def _header_text(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be printable text on one line")
    return text


def _secret(value: Any) -> Any:
    return _header_text(value.strip()) if isinstance(value, str) else value


def _comma_separated(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


DialectName = Annotated[str, _one_of(DIALECTS)]
ProfileName = Annotated[str, _one_of(PROFILES)]
HeaderText = Annotated[str, AfterValidator(_header_text)]
Secret = Annotated[SecretStr, BeforeValidator(_secret)]


Url = Annotated[str, AfterValidator(_url)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Names = Annotated[list[str], NoDecode, BeforeValidator(_comma_separated)]
