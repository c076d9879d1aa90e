"""Send the recorded requests again. Each answer is in the store before the next is asked for, so none can be lost."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from urllib.parse import parse_qsl, quote, urlencode

from proxy.agents.launching import PLACEHOLDER_KEY
from proxy.app import Service
from proxy.base.asked_again import TURN_HEADER, Side, tags_for
from proxy.base.errors import SettingsError, ShimtapError
from proxy.base.inbound import AGENT_HEADER
from proxy.base.records import CLIENT_REQUEST, LIMIT_REACHED, Record, Session, new_id, now_ms
from proxy.base.secrets import REMOVED
from proxy.base.secrets.names import is_private_header, is_secret_name
from proxy.base.settings import Settings
from proxy.relay.conversations.sessions import fresh_name
from proxy.relay.server.background import in_background
from proxy.relay.upstreams.upstream import HOP_HEADERS
from proxy.reports.analysis.timeline import Step
from proxy.runner.whatif.plan import Question
from proxy.store.archive import Archive
from proxy.store.rows import session_name
from proxy.store.runs import record_run
from shims.model import Failure

_BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE, 529)
_HOPELESS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.PAYMENT_REQUIRED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
_PAUSES_S = (2, 8)  # before each further try, if a busy upstream names no time
_LONGEST_PAUSE_S = 60
_FAILURES_IN_A_ROW = 3
_OF_THE_RECORDED_CONNECTION = ("x-shimtap-", "x-forwarded-", "forwarded", "via", "origin", "sec-fetch-", "traceparent")


def session_names(archive: Archive, wanted: str | None) -> dict[Side, str]:
    name = session_name(wanted or fresh_name(new_id(), "whatif"))
    names: dict[Side, str] = {"changed": name, "control": f"{name[:190]}-control"}
    for each in names.values():
        if archive.session_named(each):
            raise SettingsError(f"--session: there is a session '{each}' already; choose another name")
    return names


class Asker(ExitStack):
    """Holds a proxy for each distinct set of settings. Leaving it records any call that is still in flight."""

    def __init__(self, archive: Archive, recorded: Session, names: dict[Side, str]) -> None:
        super().__init__()
        self._archive = archive
        self._recorded = recorded
        self._names = names
        self._services: list[Service] = []
        self._latest: Record | None = None

    def answers(self, questions: list[Question]) -> Iterator[tuple[Question, Record]]:
        """A side is given up after a failure that the next turn would meet too. The control ends with the other."""
        for side in dict.fromkeys(question.side for question in questions):
            self._begin_session(side)
        failures: Counter[Side] = Counter()  # in a row
        given_up: set[Side] = set()
        for question in questions:
            if given_up & {"changed", question.side}:
                continue
            record = self._ask_patiently(question)
            yield question, record
            failure = record.detail.failure
            if failure is None:
                failures[question.side] = 0
            elif failure.kind != "overflow":  # a turn after a compaction may fit again
                failures[question.side] += 1
                if _is_hopeless(failure) or failures[question.side] == _FAILURES_IN_A_ROW:
                    given_up.add(question.side)

    def _begin_session(self, side: Side) -> None:
        now = now_ms()
        session = Session(id=new_id(), name=self._names[side], named_by="user", started_at=now, last_at=now)
        session.parent = self._recorded.name
        session.tags = tags_for(self._names["changed"], side)
        record_run(self._archive.database, session)

    def _ask_patiently(self, question: Question) -> Record:
        record = self._ask(question)
        for pause in _PAUSES_S:
            failure = record.detail.failure
            if failure is None or failure.status not in _BUSY or _is_hopeless(failure):
                break
            time.sleep(min(pause if failure.retry_after is None else failure.retry_after, _LONGEST_PAUSE_S))
            record = self._ask(question)
        return record

    def _ask(self, question: Question) -> Record:
        step, service = question.step, self._service(question.settings)
        target = f"/s/{quote(self._names[question.side], safe='')}{_target(step)}"
        # A variant's edits take the place of any that the recording was made with.
        if question.settings.variant:
            body = self._archive.body(step.call, CLIENT_REQUEST)
        else:
            body = self._archive.request_body(step.call)
        self._latest = None
        try:
            with closing(HTTPConnection(service.url.removeprefix("http://"))) as connection:
                connection.request("POST", target, body, _headers(step))
                connection.getresponse().read()
        except (OSError, HTTPException, ValueError) as error:
            if self._latest is None:  # else the proxy broke off a stream, and its record says why
                raise ShimtapError(f"call {step.number} of the recording cannot be sent again: {error}") from None
        if self._latest is None:
            raise ShimtapError(f"call {step.number} of the recording is no request for a model")
        if error_text := service.recorder.health.error:
            raise ShimtapError(f"the answers cannot be stored, so no more are asked for: {error_text}")
        return self._latest

    def _service(self, settings: Settings) -> Service:
        for service in self._services:
            if service.settings == settings:
                return service
        service = Service(settings, fallback_key=PLACEHOLDER_KEY)
        service.observers.append(self._observe)
        self.callback(service.database.close)
        self.enter_context(in_background(service))
        self._services.append(service)
        return service

    def _observe(self, record: Record, session: Session) -> None:
        self._latest = record


def _is_hopeless(failure: Failure) -> bool:
    return failure.status in _HOPELESS or failure.code == LIMIT_REACHED


def _target(step: Step) -> str:
    path, _, query = step.call.path.partition("?")
    pairs = [(name, value) for name, value in parse_qsl(query) if not (is_secret_name(name) or REMOVED in value)]
    return quote(path, safe="/:@", errors="replace") + (f"?{urlencode(pairs)}" if pairs else "")


def _headers(step: Step) -> dict[str, bytes]:
    """The recorded headers that name the agent and its features. The store has no credential, but a file might."""

    def goes_on(name: str, value: str) -> bool:
        if is_private_header(name) or REMOVED in value:
            return False
        return name == AGENT_HEADER or not (name in HOP_HEADERS or name.startswith(_OF_THE_RECORDED_CONNECTION))

    kept = {name: value for name, value in step.detail.request_headers.items() if goes_on(name.lower(), value)}
    return {name: value.encode(errors="replace") for name, value in (kept | {TURN_HEADER: step.call.id}).items()}
