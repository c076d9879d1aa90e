"""Check an upstream with a few small calls, and say what to change.

The calls go through a real proxy with a throwaway store, so what is checked is exactly what an agent would get.
"""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from fnmatch import fnmatchcase
from http.client import HTTPConnection
from typing import Literal

from proxy.app import Service
from proxy.errors import SettingsError
from proxy.records import Record
from proxy.server.background import in_background
from proxy.settings import OFFLINE, Settings
from shims.jsonio import dumps, parse_object
from shims.model import Failure, Json

Verdict = Literal["ok", "warning", "failed"]

_PATIENCE_S = 120
_CAP = 512  # room for a reasoning model to think first
_OPEN_QUESTION = "Invent a name for a small town, and describe it in one sentence."
_TOOL = {
    "name": "get_weather",
    "description": "The weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


@dataclass(frozen=True, slots=True)
class Check:
    upstream: str
    check: str
    verdict: Verdict
    detail: str
    advice: str = ""


def examine(settings: Settings) -> Iterator[Check]:
    """Every upstream that a call could be routed to."""
    targets = {route.upstream: route.upstream_model or route.model for route in reversed(settings.routes)}
    if settings.upstream:
        targets[settings.upstream] = settings.model or "*"
    offline = targets.pop(OFFLINE, None)
    if not targets:
        why = "'offline' asks no model, so there" if offline else "there"
        raise SettingsError(f"{why} is no upstream to check; name one with --upstream or in the config file")
    for name, pattern in targets.items():
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            alone: Json = {"upstream": name, "routes": [], "model": None, "replay": None, "db": f"{folder}/doctor.db"}
            private = {"host": "127.0.0.1", "port": 0, "access_token": None, "idle_timeout": _PATIENCE_S}
            unlimited = dict.fromkeys(("max_calls", "max_tokens", "max_cost"))
            service = Service(settings.model_copy(update=alone | private | unlimited))
            with closing(service.database), in_background(service):
                yield from _Visit(service).checks(pattern)


class _Visit:
    def __init__(self, service: Service) -> None:
        assert service.upstreams.default
        self._service = service
        self._upstream = service.upstreams.default
        self._records: list[Record] = []
        self._model = ""
        self._last_doc: Json = {}
        service.observers.append(lambda record, session: self._records.append(record))

    def checks(self, pattern: str) -> Iterator[Check]:
        self._model = pattern
        if set(pattern) & set("*?["):
            listed = self._send("GET", "/v1/models", None)
            names = [str(entry.get("id")) for entry in self._last_doc.get("data") or [] if isinstance(entry, dict)]
            self._model = next((name for name in names if fnmatchcase(name, pattern)), "")
            if not self._model:
                failure = listed.detail.failure
                if failure and failure.status not in (404, 405):
                    yield from self._blame(listed, failure)
                else:
                    yield self._check("model", "failed", "the upstream lists no model to try", "name one with --model")
                return
        first = self._ask([{"role": "user", "content": _OPEN_QUESTION}])
        if first.detail.failure:
            yield from self._blame(first, first.detail.failure)
            return
        yield self._check("reachable", "ok", f"{self._model} answered in {first.call.total_ms:.0f} ms")
        yield self._check("key", "ok", "accepted" if self._upstream.key else "none is set, and none is needed")
        streamed = self._ask([{"role": "user", "content": _OPEN_QUESTION}], stream=True)
        yield self._streaming(streamed)
        yield self._tools()
        yield self._usage(first, streamed)
        yield self._decoding(first)
        yield self._repeats(first, self._ask([{"role": "user", "content": _OPEN_QUESTION}]))

    def _blame(self, record: Record, failure: Failure) -> Iterator[Check]:
        if not record.detail.attempts or record.detail.attempts[-1].status is None:
            yield self._check("reachable", "failed", failure.message, "start the server, or correct --upstream")
            return
        yield self._check("reachable", "ok", "it answers")
        said = f"{failure.status}: {failure.message}"
        if failure.status in (401, 403) or "api key" in failure.message.lower():
            advice = "correct the key" if self._upstream.key else "set SHIMTAP_UPSTREAM_KEY, or key_env in the config"
            yield self._check("key", "failed", said, advice)
        elif failure.status in (402, 429):
            yield self._check("model call", "failed", said, "wait, or raise the account's quota")
        else:
            advice = f"check --model, the URL's path, and --upstream-dialect (now {self._upstream.dialect.name})"
            yield self._check("model call", "failed", said, advice)

    def _streaming(self, record: Record) -> Check:
        if failure := record.detail.failure:
            return self._check("streaming", "failed", failure.message, "agents stream; use a server that can")
        if "event-stream" not in record.detail.attempts[-1].response_headers.get("content-type", ""):
            advice = "agents will work, but show nothing until a reply is complete"
            return self._check("streaming", "warning", "the reply came whole, not as an event stream", advice)
        return self._check("streaming", "ok", f"first byte after {record.call.ttfb_ms:.0f} ms")

    def _tools(self) -> Check:
        tools = [{"type": "function", "function": _TOOL}]
        history: list[Json] = [{"role": "user", "content": "Use the tool to get the weather in Oslo."}]
        asked = self._ask(history, tools=tools)
        calls = asked.detail.reply.message.calls if asked.detail.reply else []
        if asked.detail.failure or not calls:
            advice = "choose a model that calls tools; llama-server needs --jinja, vLLM --enable-auto-tool-choice"
            detail = asked.detail.failure.message if asked.detail.failure else "the model did not call the tool"
            return self._check("tool round trip", "failed", detail, advice)
        history.append(self._last_doc["choices"][0]["message"])
        history += [{"role": "tool", "tool_call_id": call.id, "content": "Snow, -3 C"} for call in calls]
        if failure := self._ask(history, tools=tools).detail.failure:
            advice = f"set --profile to this provider's (now {self._upstream.profile.name})"
            return self._check("tool round trip", "failed", f"the result was refused: {failure.message}", advice)
        return self._check("tool round trip", "ok", f"called {calls[0].name} and took its result")

    def _usage(self, whole: Record, streamed: Record) -> Check:
        lacking = [name for name, r in (("whole", whole), ("streamed", streamed)) if r.call.input_tokens is None]
        if lacking:
            advice = "totals will lack these calls, and agents cannot tell when to compact"
            return self._check("usage", "warning", f"no token counts in {' or '.join(lacking)} replies", advice)
        return self._check("usage", "ok", f"{whole.call.input_tokens} in, {whole.call.output_tokens} out")

    def _decoding(self, record: Record) -> Check:
        forced, sent = self._service.settings.forced_sampling, record.detail.sent
        if not forced:
            return self._check("forced decoding", "ok", "off")
        taken = "takes " + (", ".join(f"{name}={value}" for name, value in sent.items()) or "none")
        refused = [name for name in forced if name in self._upstream.dialect.knobs and name not in sent]
        if refused:
            advice = f"nothing is needed; `refused = {refused}` in the config saves one request at each start"
            return self._check("forced decoding", "warning", f"{taken}; refuses {', '.join(refused)}", advice)
        return self._check("forced decoding", "ok", taken)

    def _repeats(self, first: Record, second: Record) -> Check:
        texts = {record.detail.reply.message.text if record.detail.reply else None for record in (first, second)}
        if len(texts) == 1 and all(texts):
            return self._check("repeats itself", "ok", "one question got the same answer twice")
        detail = "one question got two different answers" if all(texts) else "an answer was missing or empty"
        return self._check("repeats itself", "warning", detail, "only --replay repeats a session exactly")

    def _check(self, name: str, verdict: Verdict, detail: str, advice: str = "") -> Check:
        return Check(self._upstream.name, name, verdict, detail, advice)

    def _ask(self, messages: list[Json], **more: object) -> Record:
        body = {"model": self._model, "messages": messages, "max_tokens": _CAP, **more}
        return self._send("POST", "/v1/chat/completions", dumps(body))

    def _send(self, method: str, path: str, body: bytes | None) -> Record:
        with closing(HTTPConnection(self._service.url.removeprefix("http://"))) as connection:
            connection.request(method, path, body, {"content-type": "application/json"})
            self._last_doc = parse_object(connection.getresponse().read().decode(errors="replace")) or {}
        return self._records[-1]
