"""What agents send: a long system prompt, many tools, and a conversation that grows a turn at a time."""

import random
from collections.abc import Iterator, Sequence
from itertools import islice

from proxy.store.rope import shared_start
from shims.jsonio import dumps, dumps_text
from shims.model import Message, Request, Text, Tool, ToolCall, ToolResult
from shims.notes import Notes
from shims.profile import Profile
from shims.registry import DIALECTS
from shims.request import outgoing
from shims.request.resume.checkpoints import Checkpoints

MODEL = "bench"
PATHS = {
    "gemini": f"/v1beta/models/{MODEL}:streamGenerateContent?alt=sse",
    "chat": "/v1/chat/completions",
    "messages": "/v1/messages",
    "responses": "/v1/responses",
}
TURN_BYTES = 4000


class Workload:
    """No two requests are alike, and no two conversations share more than their system prompt and tools."""

    def __init__(self, seed: int) -> None:
        fixed = random.Random(0)
        self._words = ["".join(fixed.choices("etaoinshrdlucmfwp_", k=fixed.randint(2, 9))) for _ in range(3000)]
        self._noise = fixed
        self._lines = [self._line() for _ in range(20_000)]
        self._system = self._text(30_000)
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in ("path", "pattern", "note")}}
        self._tools = [Tool(f"tool_{number}", self._text(900), schema) for number in range(15)]
        self._noise = random.Random(seed)

    def _line(self) -> str:
        words = self._noise.choices(self._words, k=7)
        return '    {} = {}("{} {}", {}.{}[{}])'.format(*words)

    def _text(self, size: int) -> str:
        return "\n".join(self._noise.choices(self._lines, k=size // 57))

    def _turn(self) -> list[Message]:
        call_id, name = f"call_{self._noise.getrandbits(64):x}", self._noise.choice(self._tools).name
        call = ToolCall(call_id, name, dumps_text({"path": self._line()}))
        result = ToolResult(call_id, [Text(self._text(TURN_BYTES - 500))], name=name)
        return [Message("assistant", [Text(self._line()), call]), Message("user", [result])]

    def conversation(self, dialect: str, first_kb: int, last_kb: int) -> Iterator[bytes]:
        request = Request(MODEL, [self._system], [Message("user", [Text(self._text(200))])], self._tools, stream=True)
        for _ in range((first_kb - 46) * 1000 // TURN_BYTES):
            request.messages += self._turn()
        while len(body := encoded(request, dialect)) < last_kb * 1000:
            yield body
            request.messages += self._turn()

    def long_conversation(self, turns: int, dialects: Sequence[str]) -> Iterator[tuple[Message, list[bytes]]]:
        """Each turn's answer, and its request in each dialect. Only the new turn is encoded, and then spliced in."""
        opening = [Message("user", [Text(self._text(200))])]
        request = Request(MODEL, [self._system], opening, self._tools, stream=True)
        bare = [encoded(request, dialect) for dialect in dialects]
        bodies = list(bare)
        for _ in range(turns):
            turn = self._turn()
            yield turn[0], list(bodies)
            request.messages = [*opening, *turn]
            for n, dialect in enumerate(dialects):
                longer = encoded(request, dialect)
                head = shared_start(longer, bare[n])
                tail = len(bare[n]) - head
                bodies[n] = b"".join([memoryview(bodies[n])[:-tail], longer[head:]])

    def calls(self, count: int, dialect: str = "gemini", first_kb: int = 170, last_kb: int = 250) -> list[bytes]:
        """`count` requests, from one conversation after another."""
        bodies: list[bytes] = []
        while len(bodies) < count:
            bodies += islice(self.conversation(dialect, first_kb, last_kb), count - len(bodies))
        return bodies

    def conversations(self, count: int, turns: int, dialect: str = "gemini") -> list[bytes]:
        """The same number of turns from each, so that each client can be given one of its own."""
        return [body for _ in range(count) for body in islice(self.conversation(dialect, 170, 300), turns)]

    def small_calls(self, count: int, opening: str = "Hi!") -> list[bytes]:
        asking = (Request(MODEL, [], [Message("user", [Text(opening + self._line())])]) for _ in range(count))
        return [encoded(request, "gemini") for request in asking]


def encoded(request: Request, dialect: str) -> bytes:
    target = outgoing.Target(DIALECTS[dialect], request.model, Profile())
    return dumps(outgoing.encoded(request, target, Notes(), Checkpoints())[0])
