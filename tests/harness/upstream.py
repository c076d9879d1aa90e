"""A scripted model vendor that is as strict as the real one."""

import json
import threading
import traceback

from . import local_servers
from .dialects import VENDORS
from .ledger import Ledger
from .replies import Cut, Fail, Raw, Say, Unparsed, Usage
from .rules import only, require
from .seen import Refusal
from .server import Server
from .wire import dump

JSON = "application/json"


class Upstream:
    """`script` is a list of replies, used once each, or a function from `Seen` to a reply; a string is a `Say`.

    The script gets generation requests and unknown routes; counting and listing are answered here. Which sampling
    fields a model refuses differs from model to model, so that is left to the script.

    key: answer 401 to any other.   fields: more top-level fields to accept.   strict=False: only note refusals.
    house_rules: what one provider or model refuses besides; see house_rules.py.
    ledger: another upstream's, to be the same vendor as it.   keep=False: keep no requests, for load tests.
    """

    MODELS = ("scripted", "org/scripted:7b")
    COUNT = 4242

    def __init__(
        self, dialect, script=(), *, key=None, fields=(), strict=True, ledger=None, port=0, keep=True, house_rules=()
    ):
        self.house_rules = house_rules
        self.dialect, self.vendor = dialect, VENDORS[dialect]
        self.script = script if callable(script) else list(script)
        self.key, self.strict, self.port, self.keep = key, strict, port, keep
        self.fields = " ".join([self.vendor.FIELDS, *fields])
        self.ledger = ledger or Ledger()
        self.requests = []
        self.refusals = []
        self.probes = []  # the proxy's questions about the window, which the script does not see
        self.publishes = {}  # the JSON that a probe gets, by path
        self.usage = Usage()  # of the `Say` replies that were not cut
        self.lock = threading.Lock()

    def __enter__(self):
        self.server = Server(self.answer, self.port)
        self.port = self.server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    def __exit__(self, *exception):
        self.server.stop()

    @property
    def connections(self):
        return self.server.connections

    @property
    def model_calls(self):
        return [seen for seen in self.requests if seen.kind == "generate"]

    @property
    def lost_signatures(self):
        """Signatures that went out with tool calls and never came back. Gemini's placeholder would hide those."""
        if self.dialect == "chat":
            return []
        returned = {signature for seen in self.requests for signature in seen.signatures}
        return [signed for signed, turn in self.ledger.by_signature.items() if turn.calls and signed not in returned]

    def answer(self, seen):
        if seen.headers.get("user-agent", "").endswith("(probe)"):
            return self.answer_probe(seen)
        try:
            try:
                self.read(seen)
            finally:
                if self.keep:
                    self.requests.append(seen)
            return self.render(self.choose(seen), seen)
        except Refusal as refusal:
            failure = Fail(refusal.status, str(refusal))
        except Exception:
            failure = Fail(400, f"The script failed: {traceback.format_exc()}")  # no agent retries a 400 for long
        self.refusals.append(failure.message)
        return self.render(failure, seen)

    def answer_probe(self, seen):
        self.vendor.route(seen)
        self.probes.append(seen)
        path = seen.path.partition("?")[0]
        if path in self.publishes:
            return Raw(dump(self.publishes[path]), content_type=JSON)
        return self.choose(seen) if seen.kind == "models" else self.render(Fail(404, f"No route {path}"), seen)

    def read(self, seen):
        self.vendor.route(seen)
        require(self.key in (None, seen.key), "Incorrect API key provided", 401)
        try:
            self.check(seen)
        except Refusal as refusal:
            if self.strict:
                raise
            self.refusals.append(str(refusal))

    def check(self, seen):
        if seen.kind not in ("generate", "count"):
            return
        try:
            seen.body = json.loads(seen.raw.decode())
            self.vendor.read(seen, self.ledger)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            place = traceback.extract_tb(error.__traceback__)[-1].line
            raise Refusal(f"Malformed request: {error!r} at `{place}`") from error
        only(seen.body, self.fields, "body")
        require(seen.headers.get("content-type", "").startswith(JSON), "The content type must be JSON", 415)
        if seen.kind == "generate":
            for rule in self.house_rules:
                rule(seen)

    def choose(self, seen):
        if seen.kind == "models":
            return Raw(dump(self.vendor.models(self.MODELS)), content_type=JSON)
        if seen.kind == "count":
            return Raw(dump(self.vendor.count(self.COUNT)), content_type=JSON)
        if callable(self.script):
            reply = self.script(seen)
        else:
            with self.lock:
                require(self.script, f"The script has no reply left for {seen.method} {seen.path}")
                reply = self.script.pop(0)
        require(seen.kind == "generate" or isinstance(reply, Raw | Fail), f"No route {seen.method} {seen.path}", 404)
        return Say(reply) if isinstance(reply, str) else reply

    def render(self, reply, seen):
        match reply:
            case Raw():
                return reply
            case Fail(status, message, headers, body, code):
                body = self.vendor.error(status, message, code) if body is None else body
                return Raw(body if isinstance(body, bytes | str) else dump(body), status, JSON, headers=headers)
            case Unparsed():
                begun = self.speak(self.ledger.issue(Say(reply.text), seen, self.vendor.CALL_PREFIX))
                return local_servers.unparsed_call(reply, begun.chunks, self.dialect, seen.stream)
            case Cut(say, after, reset):
                raw = self.speak(self.ledger.issue(say, seen, self.vendor.CALL_PREFIX))
                raw.chunks = raw.chunks[:after] if seen.stream else [raw.chunks[0][: len(raw.chunks[0]) // 2]]
                raw.reset = reset
                return raw
        turn = self.ledger.issue(reply, seen, self.vendor.CALL_PREFIX)
        if self.dialect == "responses" and self.keep:
            self.vendor.remember(turn, self.ledger)
        with self.lock:
            self.usage += reply.usage or Usage()
        return self.speak(turn)

    def speak(self, turn):
        seen, say = turn.seen, turn.say
        chunks = list(self.vendor.events(turn)) if seen.stream else [dump(self.vendor.whole(turn))]
        sse = seen.stream and (self.dialect != "gemini" or "alt=sse" in seen.path)
        return Raw(chunks, content_type="text/event-stream" if sse else JSON, delays=say.gap, wait=say.wait)
