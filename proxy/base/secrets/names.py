"""What the name of a header, parameter, field, flag or variable says about its value."""

import re
from functools import lru_cache

_SECRET = re.compile(
    r"auth|key|secret|cookie|passw|credential|signature|token(?!s)|jwt|assertion|account|(?<![a-z])(sig|hmac)(?![a-z])"
)
_ONLY_SOUNDS_SECRET = re.compile(r"idempotency|websocket|www-authenticate|:authority")
_OWNER = re.compile(r"organization|openai-project|user-project")
_PLAIN_SETTING = re.compile(
    r"model|deployment|version|beta|region|provider|referer|title|user-agent|content-type|accept|^alt$"
    r"|reasoning|thinking|template|format|tier|stop|transforms|include"
)
_ENDS_IN_SECRET = re.compile(
    r"(?:key|token|secret|passw(?:or)?d|passphrase|credentials?|authorization|cookie|(?<![a-z])(?:auth|jwt|pat|pass))$"
)


@lru_cache(1024)
def is_secret_name(name: str) -> bool:
    """Whether a header, query parameter or body field sounds secret. A wrong guess costs little there."""
    name = name.lower()
    return bool(_SECRET.search(name)) and not _ONLY_SOUNDS_SECRET.search(name)


@lru_cache(1024)
def is_private_header(name: str) -> bool:
    """A credential, or the name of the organization or project that pays."""
    return is_secret_name(name) or bool(_OWNER.search(name.lower()))


def is_plain_setting(name: str) -> bool:
    """Whether a value in the settings is known to be no credential. Any other may be one."""
    return bool(_PLAIN_SETTING.search(name.lower())) and not is_secret_name(name)


def ends_in_secret(name: str) -> bool:
    """Whether a flag, variable or tag sounds secret. Among those, `author` and `key-file` are ordinary."""
    return bool(_ENDS_IN_SECRET.search(name.lower()))
