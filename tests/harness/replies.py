"""What a script may answer."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field


@dataclass(frozen=True)
class Usage:
    """`input` includes cache reads and writes; `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0

    def __add__(self, other):
        return Usage(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


@dataclass
class Say:
    """A model's reply, in the upstream's dialect, streamed if the request asks for that."""

    text: str = ""
    calls: Sequence = ()  # (name, arguments) or (name, arguments, id); arguments given as a string go out unparsed
    reasoning: str = ""
    usage: Usage | None = Usage(input=120, output=30, cached=40, reasoning=10)
    stop: str | None = None  # "length", "refusal", or the vendor's own word
    wait: float = 0  # seconds before the headers
    gap: float = 0  # seconds before each event


@dataclass
class Fail:
    """An error in the vendor's shape, or with exactly this `body` (bytes or JSON)."""

    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    body: object = None
    code: str | None = None


@dataclass
class Cut:
    """The first `after` events of a reply (half of it, if unstreamed), then a clean end of body or a reset."""

    say: Say
    after: int = 2
    reset: bool = False


@dataclass
class Raw:
    """Exact bytes, one HTTP chunk each. A delay ends early if the client hangs up, so `math.inf` is a stall."""

    chunks: Sequence | bytes | str
    status: int = 200
    content_type: str = "text/event-stream"
    delays: Sequence[float] | float = 0  # seconds before each chunk
    headers: dict = field(default_factory=dict)
    wait: float = 0  # seconds before the headers
    reset: bool = False


@dataclass
class Unparsed:
    """A tool call that the server's own parser fails on, after it has streamed `text`. See local_servers.py."""

    server: str  # "ollama" or "llama.cpp"
    written: str = '{"path": "a" "b"}'
    text: str = ""
