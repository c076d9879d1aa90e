"""Decide for each call whether it is replayed, goes live or is refused."""

import threading
from dataclasses import dataclass
from pathlib import Path

from proxy.agents import stopping
from proxy.agents.volatile import working_folder
from proxy.base.call_errors import CallFailed
from proxy.base.records import CLIENT_REQUEST, Drift, RecordedVariant, Run
from proxy.base.settings import Settings
from proxy.replay.drift import Difference
from proxy.replay.recorded_replies import RecordedReplies
from proxy.replay.recording import Recording
from proxy.replay.replies import Match, Miss, Playback, ReplayState, ReplayTarget, Replies
from proxy.replay.report import ReplayReport
from proxy.replay.script import Script, is_script
from proxy.replay.scripted_replies import ScriptedReplies
from proxy.store.database import Database


@dataclass(frozen=True, slots=True)
class Decision:
    playback: Playback | None  # None if the call is to go live
    drift: list[Drift]


class Player:
    """Plays the replies that `--replay` names to every session that asks, and keeps the report. Safe in any thread."""

    def __init__(self, settings: Settings, database: Database) -> None:
        assert settings.replay
        self._settings = settings
        self.may_go_live = "live" in (settings.on_miss, settings.on_drift) or settings.until is not None

        # These show how the agent was set up then. A script has none of them.
        self.recorded_session: str | None = None
        self.recorded_variant: RecordedVariant | None = None
        self.recorded_run: Run | None = None
        self.recorded_model: str | None = None
        self.recorded_body = b""
        self._replies = self._open(settings.replay, database)

        self._lock = threading.Lock()
        self._folder = settings.workdir
        self._home: str | None = None
        self._states: dict[str | None, ReplayState] = {}
        self._live = 0
        self._misses: list[str] = []
        self._drift: list[Difference] = []

    def locate(self, folder: str, home: str) -> None:
        """Where the agent runs from now on, for a caller that knows better than the agent's own requests."""
        self._folder = folder
        self._home = home

    def decide(self, session: str | None, target: ReplayTarget, *, understood: bool) -> Decision:
        """Raises `CallFailed` for a miss. It takes as long as decoding the request did, or longer."""
        with self._lock:
            state = self._states.setdefault(session, ReplayState())
            if self._has_gone_live(state):
                return self._go_live([])
            try:
                match = self._match(target, state, understood=understood)
            except Miss as miss:
                return self._missed(target.agent, str(miss))

            self._drift += match.drift
            drift = [difference.for_record() for difference in match.drift]
            results_changed = any(difference.place.kind == "results" for difference in match.drift)
            if results_changed and self._settings.on_drift == "live":
                state.is_live = True
                return self._go_live(drift)
            if match.number is not None:
                state.played.add(match.number)
            return Decision(self._replies.play(match, target, state), drift)

    def report(self) -> ReplayReport:
        with self._lock:
            states = list(self._states.values()) or [ReplayState()]
            played = set().union(*(state.played for state in states))
            expected = self._replies.expected()
            unused = [number for number in expected if number not in played]
            if any(map(self._has_gone_live, states)):  # the rest was not meant to be played
                unused = []
            return ReplayReport(
                is_of_script=isinstance(self._replies, ScriptedReplies),
                recorded=len(played.union(expected)),
                played=len(played),
                live=self._live,
                unused=unused,
                misses=list(self._misses),
                drift=list(self._drift),
            )

    def _open(self, reference: str, database: Database) -> Replies:
        if is_script(reference):
            return ScriptedReplies(Script(Path(reference)))
        recording = Recording(reference, database, self._settings.masks)
        self.recorded_session = recording.session.name
        self.recorded_run = recording.session.run
        self.recorded_variant = recording.session.variant
        self.recorded_model = recording.first_main.record.call.requested_model
        self.recorded_body = bytes(recording.first_main.record.bodies[CLIENT_REQUEST])
        return RecordedReplies(recording, self._settings)

    def _has_gone_live(self, state: ReplayState) -> bool:
        """Whether all further calls of this session go live."""
        until = self._settings.until
        return state.is_live or (until is not None and len(state.played) >= until)

    def _match(self, target: ReplayTarget, state: ReplayState, *, understood: bool) -> Match:
        if not understood:
            raise Miss("the request cannot be read")
        # Side calls do not name the folder, so they get the one that was named last.
        state.folder = self._folder or working_folder(target.agent, target.request) or state.folder
        state.home = self._home
        return self._replies.match(target, state)

    def _go_live(self, drift: list[Drift]) -> Decision:
        self._live += 1
        return Decision(None, drift)

    def _missed(self, agent: str | None, why: str) -> Decision:
        if self._settings.on_miss == "live":
            return self._go_live([])
        if why not in self._misses:
            self._misses.append(why)
        raise CallFailed(stopping(agent, f"shimtap replay: {why}", "replay_miss"))
