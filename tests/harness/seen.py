"""One request as the upstream saw it: the wire form, and a view that is the same in every dialect."""

import threading
from dataclasses import dataclass, field


class Refusal(Exception):
    """The vendor would not take this request. Scripts may raise it too."""

    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


@dataclass
class Call:
    id: str | None
    name: str
    args: object
    result: str | None = None


@dataclass
class Seen:
    method: str
    path: str  # with the query
    headers: dict = field(repr=False)  # lower-case names
    raw: bytes = field(repr=False)
    body: object = field(default=None, repr=False)
    kind: str = "other"  # generate, count, models or other
    key: str | None = None  # only from the place where this vendor looks for it
    model: str | None = None
    stream: bool = False
    system_parts: list = field(default_factory=list, repr=False)
    user_texts: list = field(default_factory=list, repr=False)
    assistant_texts: list = field(default_factory=list, repr=False)
    tools: dict = field(default_factory=dict, repr=False)  # name -> schema
    hosted_tools: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    images: list = field(default_factory=list, repr=False)  # (media type, bytes) or (None, URL); documents too
    reasoning: list = field(default_factory=list, repr=False)  # reasoning text that came back
    signatures: list = field(default_factory=list, repr=False)  # opaque reasoning state that came back
    schema: dict | None = field(default=None, repr=False)
    sampling: dict = field(default_factory=dict)  # temperature, top_p, top_k, seed: those that were sent
    max_tokens: int | None = None
    hung_up: threading.Event = field(default_factory=threading.Event, repr=False)  # closed before the reply's end

    @property
    def system(self):
        return "\n".join(self.system_parts)

    @property
    def results(self):
        """The text of each tool result, in the order of the calls."""
        return [call.result for call in self.calls]
