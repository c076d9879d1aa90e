"""A proxy of its own for one upstream, and the calls that the checks send through it."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Literal

from proxy.app import Service
from proxy.base.records import Record
from proxy.base.settings import Settings
from proxy.relay.server.background import in_background
from shims.jsonio import dumps, parse_object
from shims.model import Json

Verdict = Literal["ok", "warning", "failed"]

PATIENCE_S = 120
_CAP = 512  # room for a reasoning model to think first


@dataclass(frozen=True, slots=True)
class Check:
    upstream: str
    check: str
    verdict: Verdict
    detail: str
    advice: str = ""


class Visit:
    """Sends chat requests, and gives back each one's record beside the answer."""

    def __init__(self, service: Service) -> None:
        assert service.upstreams.default
        self.service = service
        self.upstream = service.upstreams.default
        self.model = service.settings.model
        self._records: list[Record] = []
        service.observers.append(lambda record, session: self._records.append(record))

    def check(self, name: str, verdict: Verdict, detail: str, advice: str = "") -> Check:
        return Check(self.upstream.name, name, verdict, detail, advice)

    def ask(self, messages: list[Json], **fields: object) -> tuple[Record, Json]:
        body = {"model": self.model, "messages": messages, "max_tokens": _CAP, **fields}
        return self.send("POST", "/v1/chat/completions", dumps(body))

    def send(self, method: str, path: str, body: bytes | None = None) -> tuple[Record, Json]:
        with closing(HTTPConnection(self.service.url.removeprefix("http://"))) as connection:
            connection.request(method, path, body, {"content-type": "application/json"})
            answer = parse_object(connection.getresponse().read().decode(errors="replace"))
        return self._records[-1], answer or {}


@contextmanager
def visiting(settings: Settings, upstream: str, model: str | None) -> Iterator[Visit]:
    # A fallback would answer in place of the upstream that is being checked.
    tables = {name: table.model_copy(update={"fallbacks": []}) for name, table in settings.upstreams.items()}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        alone: Json = {
            "upstream": upstream,
            "upstreams": tables,
            "model": model,
            "routes": [],
            "db": f"{folder}/doctor.db",
        }
        private = {"host": "127.0.0.1", "port": 0, "access_token": None, "idle_timeout": PATIENCE_S, "faults": []}
        unset = dict.fromkeys(("replay", "max_calls", "max_tokens", "max_cost"))
        service = Service(settings.model_copy(update={**alone, **private, **unset}))
        with closing(service.database), in_background(service):
            yield Visit(service)
