"""Match requests to recorded calls, and keep the account of how the replay went."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

from proxy.agents import stopping
from proxy.agents.volatile import Masker, working_folder
from proxy.call_errors import CallFailed
from proxy.errors import RecordingError
from proxy.inbound import Inbound
from proxy.recording.masking import MASK_MARK
from proxy.records import Call, Drift
from proxy.replay.playback import Audience, Playback, play
from proxy.replay.takes import Take, load_takes, open_recording
from proxy.replay.view import Step, View, Viewer, closeness, drift, drifted, first_difference
from proxy.settings import Settings
from proxy.store.database import Database
from shims.framing import Shape
from shims.jsonio import dumps
from shims.model import Request
from shims.writer import ReplyIdentity

log = logging.getLogger("shimtap")


@dataclass(slots=True)
class _Sitting:
    """One pass through the recording."""

    played: set[Take] = field(default_factory=set)
    drifted: set[tuple[str, str | None]] = field(default_factory=set)  # history repeats, and is reported once
    folder: str | None = None


@dataclass(frozen=True, slots=True)
class Account:
    recorded: int
    played: int
    live: int
    unused: list[int]
    misses: list[str]
    drift: list[tuple[int, Drift]]

    def passed(self, *, strict: bool) -> bool:
        return not (self.misses or (strict and (self.drift or self.unused)))


class Player:
    def __init__(self, settings: Settings, database: Database) -> None:
        assert settings.replay
        self._settings = settings
        self._viewer = lru_cache(32)(self._new_viewer)
        session, records = open_recording(settings.replay, database)
        self._takes = load_takes(session, records, self._viewer, settings.replay_failures)
        if not self._takes:
            raise RecordingError(f"cannot replay '{settings.replay}': it has no answered model call")
        self.recorded_session = session.name
        main = next((take for take in self._takes if take.record.call.purpose == "main"), self._takes[0])
        self.recorded_model = main.record.call.requested_model
        self.may_go_live = settings.on_miss == "live" or settings.until is not None
        self._by_story: dict[tuple[Step, ...], list[Take]] = defaultdict(list)
        for take in self._takes:
            self._by_story[take.view.story].append(take)
        self._folders = tuple({take.folder for take in self._takes})
        self._sittings: dict[str | None, _Sitting] = defaultdict(_Sitting)
        self._live = 0
        self._misses: list[str] = []
        self._drift: list[tuple[int, Drift]] = []

    def _new_viewer(self, agent: str | None, *folders: str | None) -> Viewer:
        return Viewer(agent, Masker(agent, folders, self._settings.masks))

    async def answer(
        self, inbound: Inbound, call: Call, request: Request | None, shape: Shape, stamp: ReplyIdentity
    ) -> Playback | None:
        """The recorded reply; or None if the call is to go live. Raises `CallFailed` for a miss."""
        settings, sitting = self._settings, self._sittings[inbound.session]
        if settings.until is not None and len(sitting.played) >= settings.until:
            return self._go_live()
        if request is None:
            return self._miss(call, "the request cannot be read")
        sitting.folder = settings.workdir or working_folder(call.agent, request) or sitting.folder
        view = self._viewer(call.agent, sitting.folder, *self._folders).view(call, request)
        unplayed = [take for take in self._by_story.get(view.story, ()) if take not in sitting.played]
        if not unplayed:
            return self._miss(call, self._explain(view, sitting))

        # Subagents with one task differ only in their tool results.
        take = min(unplayed, key=lambda take: len(drifted(take.view, view)))
        sitting.played.add(take)
        labels = [
            label for label in drifted(take.view, view) if (label, view.context.get(label)) not in sitting.drifted
        ]
        sitting.drifted.update((label, view.context.get(label)) for label in labels)
        found = [drift(take.view, view, label) for label in labels]
        self._drift += [(take.number, each) for each in found]
        audience = Audience(inbound.dialect, request, shape, stamp, sitting.folder)
        playback = play(take, audience, found, paced=settings.pace == "recorded")
        if playback.reply and MASK_MARK.encode() in dumps(playback.reply.parts):
            playback.notes.add("replayed", "the reply holds text that the export masked")
            log.warning("call %d of the recording was served with masked text in place of a secret", take.number)
        return playback

    def account(self) -> Account:
        played = set().union(*(sitting.played for sitting in self._sittings.values()))
        forked = self._settings.until is not None and len(played) >= self._settings.until
        unused = [] if forked else [take.number for take in self._takes if take not in played]
        return Account(len(self._takes), len(played), self._live, unused, self._misses, self._drift)

    def _go_live(self) -> Playback | None:
        self._live += 1
        return None

    def _miss(self, call: Call, why: str) -> Playback | None:
        if self._settings.on_miss == "live":
            return self._go_live()
        if why not in self._misses:
            self._misses.append(why)
        raise CallFailed(stopping(call.agent, f"shimtap replay: {why}", "replay_miss"))

    def _explain(self, view: View, sitting: _Sitting) -> str:
        if same := self._by_story.get(view.story):
            return f"this request matches recorded call {same[-1].number}, which has already been replayed"
        nearest = max(self._takes, key=lambda take: (closeness(take.view, view), take not in sitting.played))
        difference = first_difference(nearest.view, view)
        return f"no recorded call matches this request. The nearest is call {nearest.number}: {difference}"
