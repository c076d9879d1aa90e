"""The distinct system prompts in a store. A version is one steady form; its variants are the texts really sent."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime

from proxy.base.asked_again import was_asked_again
from proxy.base.errors import DamagedBody
from proxy.base.records import Call, Purpose, Session
from proxy.base.settings import Settings
from proxy.reports.analysis.kept import kept
from proxy.reports.analysis.prompts.fingerprint import Fingerprint, fingerprint, run_folder
from proxy.reports.analysis.prompts.text import PromptText, read_prompt, steady
from proxy.store.archive import Archive
from proxy.store.overview import prompt_samples
from proxy.store.selection import Selection


@dataclass
class Variant:
    session: str  # where it was first seen
    call_id: str
    after_compaction: bool


@dataclass
class Version:
    """One prompt of one agent, however its dates, folders and lists came out in each run."""

    id: str
    agent: str | None
    agent_versions: list[str]
    model: str | None  # the first of `models`
    models: list[str]  # as the agent named them, since that is what its prompt depends on
    purpose: Purpose
    dialect: str
    opening: str  # its first words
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
class Sighting:
    """A call that sent a prompt. It stands for all the calls of its session that sent the same."""

    call: Call
    session: Session
    last_at: int  # of those calls
    version: Version
    variant: int  # counted from 1
    after_compaction: bool

    @property
    def precedence(self) -> tuple[bool, bool, bool, int]:
        """The highest stands for its agent: the latest main prompt, as the agent itself wrote it at the start.

        A session with a variant has an edited prompt, and one of `whatif` sends an old prompt again.
        """
        is_agents_own = not (self.session.variant or was_asked_again(self.session.tags))
        return self.version.purpose == "main", is_agents_own, not self.after_compaction, self.last_at


@dataclass
class _Sample:
    call: Call
    session: Session
    last_at: int
    marks: Fingerprint


@dataclass
class _SessionPrompts:
    """What is kept of a session: each sample's call, when a call like it was last made, and its fingerprint."""

    samples: list[tuple[Call, int, Fingerprint]] = field(default_factory=list)
    is_damaged: bool = False


class Catalogue:
    """Every version of a prompt in a store, or of one agent or a few sessions, and where each was seen."""

    def __init__(
        self, archive: Archive, settings: Settings, agent: str | None = None, sessions: list[Session] | None = None
    ) -> None:
        self.archive = archive
        self.sightings: list[Sighting] = []
        self.damaged: list[str] = []  # sessions with a prompt that cannot be read
        self._masks = tuple(settings.masks)
        self._versions: dict[str, Version] = {}
        self._variants: dict[tuple[str, str], int] = {}
        self._runs: set[tuple[str, str]] = set()
        self._by_core: defaultdict[str, list[Sighting]] = defaultdict(list)
        self._by_preamble: defaultdict[tuple[str, str | None, str], list[Sighting]] = defaultdict(list)
        whole, compacted = _apart_from_compacted(self._samples(settings, agent, sessions))
        for sample in whole:
            self._add(sample, self._own_version(sample), after_compaction=False)
        for sample in compacted:
            self._add_compacted(sample)

    @property
    def versions(self) -> list[Version]:
        """The versions sorted by agent, with main prompts first, and then the oldest first."""
        versions = self._versions.values()
        return sorted(versions, key=lambda v: (v.agent or "", v.purpose != "main", v.purpose, v.first_seen))

    def sighting_of(self, call: Call) -> Sighting | None:
        """The one that stands for this call."""
        alike = self._by_preamble.get((call.session_id, call.preamble, call.purpose), [])
        earlier = [sighting for sighting in alike if sighting.call.id <= call.id]
        return max(earlier or alike, key=lambda sighting: sighting.call.id, default=None)

    def steady_text(self, version: Version) -> PromptText:
        first = next(sighting for sighting in self.sightings if sighting.version is version)
        request, exact = read_prompt(self.archive, first.call)
        return steady(first.call.agent, request, exact, run_folder(first.session), self._masks)

    def _samples(self, settings: Settings, agent: str | None, only: list[Session] | None) -> list[_Sample]:
        """The sessions' prompts, in the order of their calls."""
        sessions = only or Selection(agents=[agent] if agent else []).sessions(self.archive)[::-1]
        prompts = kept(self.archive, sessions, settings, "prompts", _SessionPrompts, self._read)
        self.damaged = [session.name for session in sessions if prompts[session.id].is_damaged]
        samples = [
            _Sample(call, session, last_at, marks)
            for session in sessions
            for call, last_at, marks in prompts[session.id].samples
            if not agent or call.agent == agent
        ]
        return sorted(samples, key=lambda sample: sample.call.id)

    def _read(self, session: Session) -> _SessionPrompts:
        found = _SessionPrompts()
        for call, last_at in prompt_samples(self.archive, session):
            try:
                if marks := fingerprint(self.archive, call, session, self._masks):
                    found.samples.append((call, last_at, marks))
            except DamagedBody:
                found.is_damaged = True
        return found

    def _add_compacted(self, sample: _Sample) -> None:
        """A compaction drops and moves system messages, which makes a variant of the prompt that was there before."""
        relatives = self._by_core[sample.marks.core]
        if sample.marks.version in self._versions or not relatives:
            self._add(sample, self._own_version(sample), after_compaction=sample.marks.is_compacted)
            return

        def closeness(other: Sighting) -> tuple[bool, bool, str]:
            return other.session.id == sample.session.id, other.call.id < sample.call.id, other.call.id

        self._add(sample, max(relatives, key=closeness).version, after_compaction=True)

    def _own_version(self, sample: _Sample) -> Version:
        if sample.marks.version not in self._versions:
            self._versions[sample.marks.version] = _new_version(sample)
        return self._versions[sample.marks.version]

    def _add(self, sample: _Sample, version: Version, after_compaction: bool) -> None:
        call, session = sample.call, sample.session
        _note(version.agent_versions, call.agent_version)
        _note(version.models, call.requested_model)
        version.last_seen = max(version.last_seen, _moment(sample.last_at))
        if (version.id, session.id) not in self._runs:
            self._runs.add((version.id, session.id))
            version.sessions.append(session.name)
            version.runs += 1
        variant = (version.id, sample.marks.variant)
        if variant not in self._variants:
            version.variants.append(Variant(session.name, call.id, after_compaction))
            self._variants[variant] = len(version.variants)
        sighting = Sighting(call, session, sample.last_at, version, self._variants[variant], after_compaction)
        self.sightings.append(sighting)
        self._by_core[sample.marks.core].append(sighting)
        self._by_preamble[session.id, call.preamble, call.purpose].append(sighting)


def _apart_from_compacted(samples: list[_Sample]) -> tuple[list[_Sample], list[_Sample]]:
    whole, compacted = [], []
    has_compacted = set()
    for sample in samples:
        if sample.marks.is_compacted or sample.session.id in has_compacted:
            compacted.append(sample)
        else:
            whole.append(sample)
        if sample.call.purpose == "compaction":
            has_compacted.add(sample.session.id)
    return whole, compacted


def _new_version(sample: _Sample) -> Version:
    call, marks = sample.call, sample.marks
    return Version(
        id=marks.version,
        agent=call.agent,
        agent_versions=[],
        model=call.requested_model,
        models=[],
        purpose=call.purpose,
        dialect=call.client_dialect,
        opening=marks.opening,
        characters=marks.characters,
        tokens=marks.system_tokens + marks.tool_tokens,
        system_tokens=marks.system_tokens,
        tool_tokens=marks.tool_tokens,
        tools=marks.tools,
        runs=0,
        sessions=[],
        first_seen=_moment(call.started_at),
        last_seen=_moment(sample.last_at),
    )


def _note(known: list[str], value: str | None) -> None:
    if value and value not in known:
        known.append(value)


def _moment(epoch_ms: int) -> datetime:
    return datetime.fromtimestamp(epoch_ms / 1000, UTC)
