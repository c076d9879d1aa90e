"""The digests by which an echoed turn leads back to its call. They are stored, so how they are made cannot change.

preamble   the system prompt and the tools
thread     a request's messages, or the first so many of them
handle     an id or signature of the reply that the client kept
answer     the reply's content and all that came before it
"""

from xxhash import xxh3_128, xxh3_128_hexdigest

from shims.ids import seed_of
from shims.jsonio import canonical, dumps
from shims.model import Message, Request

_LENGTH = 24


def preamble_of(request: Request) -> str:
    return _digest([request.system, request.tools])


def threads_of(messages: list[Message], lengths: list[int]) -> dict[int, str]:
    """The thread of the first so many messages, for each of these rising lengths."""
    digest, threads = xxh3_128(), {}
    for start, end in zip([0, *lengths], lengths, strict=False):
        digest.update(b"".join(map(dumps, messages[start:end])))
        threads[end] = digest.hexdigest()[:_LENGTH]
    return threads


def handle_of(turn: Message) -> str | None:
    if seed := seed_of(turn):
        return seed
    states = turn.seals
    return _digest(states[0].data or states[0].id) if states else None


def answer_of(preamble: str, thread: str, turn: Message) -> str:
    calls = [(call.name, canonical(call.arguments)) for call in turn.calls]
    return _digest([preamble, thread, turn.text.strip(), calls])


def _digest(value: object) -> str:
    return xxh3_128_hexdigest(dumps(value))[:_LENGTH]
