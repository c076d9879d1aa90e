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


class Threads:
    """The threads of a request, as a fold over its messages."""

    def __init__(self) -> None:
        self.before: dict[int, str] = {}  # by the position of each assistant message
        self._digest = xxh3_128()
        self._count = 0

    @property
    def whole(self) -> str:
        return self._digest.hexdigest()[:_LENGTH]

    def add(self, items: list[Message]) -> None:
        for message in items:
            if message.role == "assistant":
                self.before[self._count] = self.whole
            self._digest.update(dumps(message))
            self._count += 1

    def copy(self) -> "Threads":
        twin = Threads()
        twin.before = dict(self.before)
        twin._digest = self._digest.copy()
        twin._count = self._count
        return twin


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
