"""The distinct system prompts in a store. A version is one steady form; its variants are the texts really sent."""

import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime

from cachetools import LRUCache
from xxhash import xxh3_64_hexdigest

from proxy.agents.volatile import split_system
from proxy.analysis.prompts.text import PromptText, steady, verbatim
from proxy.analysis.timeline import read_timeline
from proxy.errors import NotFound
from proxy.records import Call, Purpose, Session
from proxy.settings import Settings
from proxy.store.archive import Archive
from proxy.store.overview import prompt_samples
from proxy.wording import some_of
from shims.jsonio import dumps
from shims.model import Request
from shims.tokens import text_tokens, tool_tokens


@dataclass
class Variant:
    session: str  # where it was first seen
    call_id: str


@dataclass
class Version:
    id: str
    agent: str | None
    agent_versions: list[str]
    model: str | None  # the first of `models`
    models: list[str]  # as the agent named them, since that is what its prompt depends on
    purpose: Purpose
    dialect: str
    characters: int  # of system text, without injected context
    tokens: int  # estimated, for system text and tool schemas together
    system_tokens: int
    tool_tokens: int
    tools: list[str]
    runs: int
    sessions: list[str]
    first_seen: datetime
    last_seen: datetime
    variants: list[Variant] = field(default_factory=list)


@dataclass
class Prompt:
    """One variant of a version, as it was sent."""

    version: Version
    variant: int
    text: PromptText
    later_system: list[str]  # system messages further on in that session
    injected: list[str]


@dataclass(frozen=True)
class _Reading:
    """What one request says of its prompt, small enough to keep."""

    version: str
    variant: str
    characters: int
    system_tokens: int
    tool_tokens: int
    tools: list[str]


# A recorded request never changes, so the viewer reads each only once.
_readings: LRUCache[tuple[str, tuple[str, ...]], _Reading | None] = LRUCache(50_000)
_readings_lock = threading.Lock()


class Catalogue:
    """Every version of a prompt in a store, to list, find by name and read."""

    def __init__(self, archive: Archive, settings: Settings, agent: str | None = None) -> None:
        self._archive = archive
        self._masks = tuple(settings.masks)
        self._sessions = {session.id: session for session in archive.sessions()}
        self._variants: set[tuple[str, str]] = set()
        self._by_id: dict[str, Version] = {}
        self._by_session: dict[str, list[Version]] = {}
        for call, last_at in prompt_samples(archive, agent):
            if (session := self._sessions.get(call.session_id)) and (reading := self._reading(call, session)):
                self._add(call, session, reading, last_at)

    @property
    def versions(self) -> list[Version]:
        """By agent, main prompts first, the oldest first."""
        return sorted(self._by_id.values(), key=lambda v: (v.agent or "", v.purpose != "main", v.purpose, v.first_seen))

    def find(self, reference: str) -> Version:
        """By id or a prefix of it; or the latest main prompt of AGENT, AGENT@VERSION or a session."""
        name, _, release = reference.partition("@")
        found = [v for v in self.versions if v.agent == name and (not release or release in v.agent_versions)]
        if not found and len(reference) >= 4:
            found = [version for version in self.versions if version.id.startswith(reference)]
            if len(found) > 1:
                raise NotFound(f"'{reference}' names several prompts: {some_of([version.id for version in found])}")
        if not found:
            try:
                found = self._by_session.get(self._archive.session(reference).id, [])
            except NotFound:
                found = []
        if not found:
            raise NotFound(f"no prompt, agent or session '{reference}' with a prompt; `shimtap prompts` lists them")
        return max(found, key=lambda version: (version.purpose == "main", version.last_seen))

    def steady_text(self, version: Version) -> PromptText:
        call = self._archive.call(version.variants[0].call_id)
        return self._steady(call, self._sessions[call.session_id], self._archive.request(call) or Request(""))

    def prompt(self, reference: str, variant: int | None = None) -> Prompt:
        """Variants count from 1. The default is that of the session named, or else the latest."""
        version = self.find(reference)
        of_session = (n for n, each in enumerate(version.variants, 1) if each.session == reference)
        number = next(of_session, len(version.variants)) if variant is None else variant
        if not 1 <= number <= len(version.variants):
            raise NotFound(f"no variant {number} of prompt {version.id}, which has {len(version.variants)}")
        call = self._archive.call(version.variants[number - 1].call_id)
        text = verbatim(self._archive.request(call) or Request(""))
        steps = read_timeline(self._archive, self._sessions[call.session_id]).steps
        steps = [step for step in steps if (step.call.preamble, step.call.purpose) == (call.preamble, call.purpose)]
        turns = dict.fromkeys(turn for step in steps for turn in step.turns)
        later = dict.fromkeys(turn.message.text for turn in turns if turn.message.role == "system")
        in_system = [block for each in text.system for block in split_system(call.agent, each)[1]]
        injected = dict.fromkeys([*in_system, *(block for turn in turns for block in turn.split[1])])
        return Prompt(version, number, text, [each for each in later if each not in text.in_conversation], [*injected])

    def _steady(self, call: Call, session: Session, request: Request) -> PromptText:
        return steady(call.agent, request, session.run.folder if session.run else None, self._masks)

    def _reading(self, call: Call, session: Session) -> _Reading | None:
        key = (call.id, self._masks)
        with _readings_lock:
            if key not in _readings:
                request = self._archive.request(call)
                _readings[key] = self._read(call, session, request) if request else None
            return _readings[key]

    def _read(self, call: Call, session: Session, request: Request) -> _Reading | None:
        exact = verbatim(request)
        if exact.is_empty:
            return None
        own = [split_system(call.agent, text)[0] for text in (*exact.system, *exact.in_conversation)]
        identity = [call.agent, call.purpose, call.client_dialect, self._steady(call, session, request)]
        return _Reading(
            version=xxh3_64_hexdigest(dumps(identity))[:10],
            variant=xxh3_64_hexdigest(dumps(exact)),
            characters=sum(map(len, own)),
            system_tokens=sum(map(text_tokens, own)),
            tool_tokens=sum(map(tool_tokens, request.tools)),
            tools=[tool.name for tool in request.tools],
        )

    def _add(self, call: Call, session: Session, reading: _Reading, last_at: int) -> None:
        first, last = (datetime.fromtimestamp(at / 1000, UTC) for at in (call.started_at, last_at))
        version = self._by_id.get(reading.version) or Version(
            id=reading.version,
            agent=call.agent,
            agent_versions=[],
            model=call.requested_model,
            models=[],
            purpose=call.purpose,
            dialect=call.client_dialect,
            characters=reading.characters,
            tokens=reading.system_tokens + reading.tool_tokens,
            system_tokens=reading.system_tokens,
            tool_tokens=reading.tool_tokens,
            tools=reading.tools,
            runs=0,
            sessions=[],
            first_seen=first,
            last_seen=last,
        )
        self._by_id[version.id] = version
        for known, value in ((version.agent_versions, call.agent_version), (version.models, call.requested_model)):
            if value and value not in known:
                known.append(value)
        of_session = self._by_session.setdefault(session.id, [])
        if all(other is not version for other in of_session):
            of_session.append(version)
            version.sessions.append(session.name)
            version.runs += 1
        version.last_seen = max(version.last_seen, last)
        if (version.id, reading.variant) not in self._variants:
            self._variants.add((version.id, reading.variant))
            version.variants.append(Variant(session.name, call.id))
