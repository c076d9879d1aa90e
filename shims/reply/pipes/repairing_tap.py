"""A tap whose reply may need repair."""

from dataclasses import replace

import msgspec

from shims.jsonio import parse_object
from shims.model import Content, End, Reply, Text, ToolCall, fold
from shims.notes import Notes
from shims.reply.pipes.client_stream import ClientStream, with_own_ids
from shims.reply.pipes.filters import FilterChain
from shims.reply.pipes.pipe import Ending, PipeConfig
from shims.reply.pipes.tap import ReplyTap


class RepairingTap(ReplyTap):
    """Holds frames back while the filters may yet change what they say, which for a tool call is until the end.

    If nothing was changed, the client gets those frames as they are. Otherwise it gets the filters' events instead.
    A reply that we could not read in full is never written anew, since that would lose what we missed.
    """

    can_hand_over = True

    def __init__(self, config: PipeConfig, client: ClientStream, notes: Notes) -> None:
        # A reader that looks for <think> holds text back by itself, unseen by this pipe.
        super().__init__(
            replace(config, profile=msgspec.structs.replace(config.profile, think_tags=False)), client, notes
        )
        self._filter_notes = Notes()  # they count only if the filters' events are used
        self._filters = FilterChain(config.filters, client.request, self._filter_notes)
        self._unfiltered: list[Content] = []
        self._notes = notes
        self._repairs_before = notes.repairs
        self._withheld = 0  # characters of text that went into the filters and have not come out

    def hand_over(self) -> bytes:
        data = self._written_anew()
        self._client.begin_follow_up()
        return data

    def end(self) -> Ending:
        if self._parser.missed_content:
            return super().end()
        if self._reader.irregularity and self._notes.repairs == self._repairs_before:
            self._notes.repair(self._reader.irregularity)
        is_healthy = self._notes.repairs == self._repairs_before and self._whole.end.mistake is None
        if is_healthy:
            return super().end()
        return self._client.ending(self._written_anew(), self._whole.end)

    def _filtered(self, events: list[Content]) -> list[Content]:
        self._unfiltered += events
        filtered = self._filters.feed(events)
        if filtered != events:
            self._withheld += _characters(events) - _characters(filtered)
        return filtered

    def _may_release(self) -> bool:
        return not (self._withheld or self._reader.has_calls)

    def _last_events(self, events: list[Content], end: End) -> tuple[list[Content], End]:
        if self._parser.missed_content:
            self._unfiltered += events
            return [], end
        events, end = self._filters.close(events, end)
        self._notes.absorb(self._filter_notes)
        return events, end

    def _reply(self, end: End) -> Reply:
        if not self._parser.missed_content:
            return super()._reply(end)
        return Reply(fold(with_own_ids([event for event in self._unfiltered if not _is_broken(event)])), end)

    def _written_anew(self) -> bytes:
        return self._take_unsent() + self._client.write(self._held_events)


def _characters(events: list[Content]) -> int:
    return sum([len(event.text) for event in events if isinstance(event, Text)])


def _is_broken(event: Content) -> bool:
    return isinstance(event, ToolCall) and parse_object(event.arguments) is None
