"""What reading a reply means in every dialect: when a tool call is whole, and how a reply may end.

A dialect's reader reports what it sees through `_emit`, `_open_call`, `_stop` and `_fail`. The rules that keep a
failure from looking like success are applied here, once.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from msgspec.structs import replace

from shims.errors import failures
from shims.errors.mistakes import HIDDEN_ERROR, UNFINISHED
from shims.jsonio import Malformed, loads, loads_bounded
from shims.model import Content, End, Failure, Json, Stop, ToolCall, Usage
from shims.notes import Notes
from shims.profile import Profile
from shims.wire.bill import billed_dollars, service_tier
from shims.wire.framing import DONE
from shims.wire.open_call import OpenCall
from shims.wire.stop_words import likely_meaning


class UnknownEvent(Malformed):
    """An event of a kind that the dialect does not have. Gateways add their own, so one of these is no failure."""


class Reader(ABC):
    """Turns one reply's frames into events.

    A `forgiving` one repairs odd fragments and stop reasons. It also hands on arguments that are not JSON, so a filter
    that deals with those must follow it.
    """

    STOPS: ClassVar[Mapping[str, Stop]]  # any other reason is judged by its words

    def __init__(self, profile: Profile, notes: Notes, *, forgiving: bool = False) -> None:
        self.closing = False  # the upstream has said why it stopped; usage may still follow
        self.done = False  # nothing more is to come
        self.failure: Failure | None = None
        self.response_id = ""
        self.only_usage = False  # the last payload held usage and nothing else
        self.irregularity = ""  # what was read rightly here, and would mislead a client that read the same bytes
        self._notes = notes
        self._forgiving = forgiving
        self._events: list[Content] = []
        self._calls: list[OpenCall] = []
        self._called = False
        self._has_spoken = False
        self._raw_stop = ""
        self._raw_usage: Json = {}
        self._model = ""
        self._tier: str | None = None  # if the dialect names it outside the usage

    def read(self, payload: bytes, *, whole: bool = False) -> list[Content]:
        """The events in one frame's payload. Raises `Malformed` if it is not this dialect."""
        self.only_usage = False
        if self.done or not payload:
            return []
        if payload == DONE:
            self._sentinel()
        else:
            doc = loads(payload) if len(payload) < 500 else loads_bounded(payload)  # a short one cannot nest deeply
            if type(doc) is not dict:
                raise Malformed("an event is not a JSON object")
            if whole:
                self._whole(doc)
            else:
                self._event(doc)
        events, self._events = self._events, []
        return events

    def close(self, broken: Failure | None = None) -> tuple[list[Content], End]:
        """The last events and the end. `broken` says why the bytes stopped, if they did not just end."""
        self._flush()
        stop = self._stop_meant()
        failure = self.failure or self._failure_to_end(broken)
        if failure is None and stop == "error":
            failure = Failure(502, f"the model stopped with {self._raw_stop}", code=self._raw_stop)

        finished = failure is None and stop in ("end", "tool_calls")
        for call in self._calls:
            if last := self._as_it_ended(call, finished=finished):
                self._deliver(last)
                continue
            self._notes.add("dropped", f"call of {call.name or 'a tool'}: its arguments are cut off or not JSON")
            if finished:
                message = f"the model's call of {call.name or 'a tool'} has arguments that are not a JSON object"
                failure = Failure(502, message, code="malformed_tool_call")

        if finished:
            stop = "tool_calls" if self._called else "end"
        return self._events, replace(self.so_far(), stop="error" if failure else stop, failure=failure)

    @property
    def has_calls(self) -> bool:
        """Whether a tool call has begun."""
        return self._called or bool(self._calls)

    @property
    def held_calls(self) -> list[ToolCall]:
        """The tool calls that are whole, and wait for whatever follows them."""
        return [call.with_arguments(call.arguments) for call in self._calls if call.is_whole]

    def so_far(self) -> End:
        """The end of a reply that is given up now, with whatever usage has been reported."""
        end = End("error", raw_stop=self._raw_stop, model=self._model, response_id=self.response_id)
        if self._raw_usage:
            end.raw_usage = self._raw_usage
            usage = self._usage(self._raw_usage)
            end.usage = None if usage == Usage() else usage
            end.compaction = self._compaction(self._raw_usage)
            end.tier = service_tier(self._raw_usage) or self._tier
            billed = billed_dollars(self._raw_usage)
            if billed or self.closing:  # until then a zero is a placeholder
                end.billed_cost = billed
        return end

    @abstractmethod
    def _event(self, doc: Json) -> None: ...

    @abstractmethod
    def _whole(self, doc: Json) -> None: ...

    @abstractmethod
    def _usage(self, raw: Json) -> Usage: ...

    def _compaction(self, raw: Json) -> Usage | None:
        """What the server used to compact the conversation, if the usage leaves that out."""
        return None

    def _stop_meant(self) -> Stop:
        stop = self._meaning(self._raw_stop)
        if stop != "error" or self.failure:
            return stop
        likely = likely_meaning(self._raw_stop)
        unknown = f"the unknown stop reason {self._raw_stop!r}"
        if likely is None and (self._has_spoken or self.has_calls):
            # An error would lose what was said, and a normal end would claim that it is all there.
            self._notes.add("unread", f"{unknown} was taken to mean that the reply may be incomplete")
            return "length"
        if self._forgiving and likely in ("end", "length"):
            self._notes.repair(f"{unknown} was taken for '{likely}'")
        elif likely not in (None, "error"):
            self._notes.add("unread", f"{unknown} was taken for '{likely}'")
        return likely or "error"

    def _failure_to_end(self, broken: Failure | None) -> Failure | None:
        only_usage_is_lost = self.closing and (broken is None or broken.kind == "cut")
        if self.done or only_usage_is_lost:
            return None
        if broken:
            return broken
        if self._hides_an_error():
            return cut_short(HIDDEN_ERROR)
        return cut_short(UNFINISHED if self.response_id else "")

    def _hides_an_error(self) -> bool:
        """Whether the last event, of a stream that has no end, stands for an error that the server lost."""
        return False

    def _as_it_ended(self, call: OpenCall, *, finished: bool) -> ToolCall | None:
        if call.is_whole:
            return call.with_arguments(call.arguments)
        if not finished:
            return None
        if not self._forgiving:
            return call.with_arguments("{}") if call.name and call.is_blank else None
        if resent := call.resent():
            self._notes.repair(f"the arguments of {call.name} came in part and then whole, and are taken once")
        return call.with_arguments(resent or call.arguments)

    def _meaning(self, raw_stop: str) -> Stop:
        return self.STOPS.get(raw_stop, "error") if raw_stop else "end"

    def _sentinel(self) -> None:
        """`[DONE]` came. Only chat gives it a meaning, but gateways add it to every dialect."""
        self.done = self.closing

    def _flush(self) -> None:
        """Emit whatever is held back, because the reply is over."""
        return

    def _emit(self, event: Content) -> None:
        if self._calls:
            self._release()
        self._has_spoken = True
        self._events.append(event)

    def _open_call(self, call_id: str, name: str) -> OpenCall:
        self._release()
        self._calls.append(OpenCall(call_id, name))
        return self._calls[-1]

    def _release(self) -> None:
        """Pass on, in order, the calls that are whole. Fragments of several may be arriving in turns."""
        while self._calls and self._calls[0].is_whole:
            call = self._calls.pop(0)
            self._deliver(call.with_arguments(call.arguments))

    def _deliver(self, call: ToolCall) -> None:
        self._called = True
        self._events.append(call)

    def _count(self, raw: Json) -> None:
        """Counts are cumulative, so the last word on each field stands. A zero is a placeholder, not a revision."""
        for key, value in raw.items():
            if value is not None and (value != 0 or key not in self._raw_usage):
                self._raw_usage[key] = value

    def _stop(self, raw: str) -> None:
        self._raw_stop, self.closing = raw, True

    def _fail(self, doc: Json) -> None:
        self.failure = self.failure or failures.from_doc(doc)
        self.closing = self.done = True

    def _skip(self, what: str) -> None:
        self._notes.add("dropped", f"{what} in the reply, which only the upstream's own dialect has")


def cut_short(code: str = "") -> Failure:
    return Failure(502, "the upstream's reply ended before it was complete", "cut", code)


def details(raw: Json, key: str) -> Json:
    """A nested usage object, or an empty one."""
    value = raw.get(key)
    return value if type(value) is dict else {}
