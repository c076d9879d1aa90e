"""Ids that we make. Each new one holds its reply's seed, so history that echoes it leads back to that reply."""

import hashlib
import re

from shims.model import Message, Reasoning, ToolCall

_SEED = re.compile(r"(?:^|_)st([0-9a-f]{24})(?:_\d+)?$")


def mint(prefix: str, seed: str, number: int | None = None) -> str:
    return f"{prefix}_st{seed}" if number is None else f"{prefix}_st{seed}_{number}"


def seed_in(identifier: str) -> str:
    match = _SEED.search(identifier[-48:])
    return match[1] if match else ""


def is_ours(identifier: str) -> bool:
    return bool(seed_in(identifier))


def seed_of(message: Message) -> str:
    """The seed of the reply that this turn echoes, if the client kept any id that we made."""
    for part in message.parts:
        if isinstance(part, ToolCall) and (seed := seed_in(part.id)):
            return seed
        if isinstance(part, Reasoning) and part.seal and (seed := seed_in(part.seal.id or part.seal.data)):
            return seed
    return ""


def digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:length]
