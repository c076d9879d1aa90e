"""Which recorded call a request gets.

1. The request is reduced to its story and its context (`keys`).
2. The candidates are the unplayed calls with that story. If there are none, the search is repeated with the recorded
   names of folders and ids put back (`renaming`). If there are still none, it is a miss.
3. Of several candidates, the one whose context differs in the fewest places is taken.
4. Each difference of context is reported as drift once, however many later requests repeat it. Renamings are learnt
   from the same differences, and applied to the tool calls of the reply.

The order of calls plays no part, so subagents and side calls may come in any order. A failed call that the agent made
again is passed over, unless --replay-failures is given.
"""

import logging
from functools import lru_cache, partial

from proxy.agents.volatile import Masker
from proxy.base.settings import Settings
from proxy.replay import playback
from proxy.replay.drift import Difference, DriftFinder, unequal_texts
from proxy.replay.explanation import explain_miss
from proxy.replay.keys import MatchKeys, Story
from proxy.replay.recording import RecordedCall, Recording
from proxy.replay.replies import Match, Miss, Playback, ReplayState, ReplayTarget
from proxy.store.recording.masking import MASK_MARK
from shims.jsonio import dumps
from shims.notes import Notes

log = logging.getLogger("shimtap")


class RecordedReplies:
    """Gives each recorded reply to a request with its story, and says how the context has drifted."""

    def __init__(self, recording: Recording, settings: Settings) -> None:
        self._recording = recording
        self._settings = settings
        self._calls = {call.number: call for call in recording.calls}
        self._drift_finder = lru_cache(32)(self._new_drift_finder)

    def match(self, target: ReplayTarget, state: ReplayState) -> Match:
        folders = self._recording.folders | {state.folder}
        keys = self._recording.key_maker(target.agent, folders).keys(target.purpose, target.request)
        candidates = self._candidates(keys.story, len(target.request.messages), state)
        homes = frozenset(home for pair in self._moved_home(state).items() for home in pair)
        finder = self._drift_finder(target.agent, self._recording.folders | folders, homes)
        call = self._least_drifted(candidates, keys, finder)

        drift = []
        for pair in unequal_texts(self._recording.keys(call), keys):
            if pair in state.compared:
                continue
            state.renaming.learn(target.agent, finder.masker, pair)
            masked = finder.drift_in(pair)
            if masked and masked not in state.compared:
                drift.append(Difference.of(call.number, masked))
            state.compared |= {pair, masked or pair}
        return Match(call.number, drift)

    def play(self, match: Match, target: ReplayTarget, state: ReplayState) -> Playback:
        assert match.number
        call, notes = self._calls[match.number], Notes()
        notes.add("replayed", f"call {call.number} of the recording")
        paced = self._settings.pace == "recorded"
        if call.was_given_up:
            return playback.until_interrupted(call, target, notes)
        reply = call.record.detail.reply
        if reply:
            folders = self._moved_home(state) | _moved(call.folder, state.folder)
            reply = state.renaming.apply(reply, folders, notes)
        if reply and MASK_MARK.encode() in dumps(reply.parts):
            notes.add("replayed", "the reply holds text that the export masked")
            log.warning("call %d of the recording was served with masked text in place of a secret", call.number)
        return playback.again(call, reply, target, notes, paced=paced)

    def expected(self) -> list[int]:
        return [call.number for call in self._recording.calls if not call.was_given_up and self._is_served(call)]

    def _candidates(self, story: Story, turns: int, state: ReplayState) -> list[RecordedCall]:
        """The calls with this story that are still to be played."""

        def is_due(call: RecordedCall) -> bool:
            return call.number not in state.played and self._is_served(call)

        if found := self._recording.find(story, turns, is_due):
            return found
        story = state.renaming.undo(story, self._moved_home(state))
        if found := self._recording.find(story, turns, is_due):
            return found
        raise Miss(explain_miss(self._recording, story, {self._calls[number] for number in state.played}))

    def _is_served(self, call: RecordedCall) -> bool:
        if call.record.call.outcome == "ok":
            return True
        if self._settings.replay_failures and not call.was_given_up:
            return True
        return not self._recording.was_made_again(call)

    def _least_drifted(self, candidates: list[RecordedCall], keys: MatchKeys, finder: DriftFinder) -> RecordedCall:
        """Subagents that were given the same task have the same story, so only their tool results tell them apart."""
        if len(candidates) == 1:
            return candidates[0]
        return min(candidates, key=partial(self._places_drifted, keys, finder))

    def _places_drifted(self, keys: MatchKeys, finder: DriftFinder, call: RecordedCall) -> int:
        return sum(finder.drift_in(pair) is not None for pair in unequal_texts(self._recording.keys(call), keys))

    def _moved_home(self, state: ReplayState) -> dict[str, str]:
        run = self._recording.session.run
        return _moved(run.home if run else None, state.home)

    def _new_drift_finder(
        self, agent: str | None, folders: frozenset[str | None], homes: frozenset[str]
    ) -> DriftFinder:
        return DriftFinder(agent, Masker(agent, folders, self._settings.masks), homes)


def _moved(recorded: str | None, present: str | None) -> dict[str, str]:
    """Every path begins with the root folder, so that one is never taken to have moved."""
    recorded = (recorded or "").rstrip("/")
    present = (present or "").rstrip("/")
    if recorded and present and recorded != present:
        return {recorded: present}
    return {}
