"""A session's timeline, read from records that may be masked, so that an export tells the same story as `show`."""

from collections.abc import Iterable

from proxy.base.errors import DamagedBody
from proxy.base.records import Call, request_slot
from proxy.reports.analysis.timeline import Step
from proxy.reports.analysis.timeline.built_in import add_results, calls_in, reply_slot
from proxy.reports.analysis.timeline.reading import steps_of
from proxy.reports.analysis.timeline.threads import link
from proxy.store.archive import decode_request
from proxy.store.rope import Rope, RopeRecord
from shims.model import Media, Message, Part, Reasoning, Request, Text


class Reading:
    """A session's records, read once for an export. Of each record's bodies, only the request stays in memory."""

    def __init__(self, records: Iterable[RopeRecord]) -> None:
        self._bodies: dict[str, Rope] = {}
        calls, details, built_in = [], {}, {}
        for record in records:
            call, bodies, slot = record.call, record.bodies, reply_slot(record.detail)
            calls.append(call)
            details[call.id] = record.detail
            self._bodies[call.id] = bodies.get(request_slot(bodies), Rope())
            if call.kind == "generate" and slot in bodies:
                built_in[call.id] = calls_in(call, slot, bytes(bodies[slot]))
        add_results(built_in, calls, lambda call: bytes(self._bodies[call.id]))
        self._replies = {
            call.reply_id: (call, reply.message)
            for call in calls
            if call.reply_id and (reply := details[call.id].reply)
        }
        self.steps = steps_of(calls, details, self.request, lambda: built_in)
        self.threads = link(self.steps)

    def request(self, call: Call) -> Request | None:
        """A call's request, with the conversation that it continues by id, as far as this session has that."""
        if not self._bodies[call.id]:
            raise DamagedBody(f"the request of call {call.id} is missing")
        request = self._decoded(call)
        if request is None:
            return None
        links, unvisited = [], dict(self._replies)
        while request.continues in unvisited:
            asker, answer = unvisited.pop(request.continues)
            if not (earlier := self._decoded(asker)):
                break
            links.append((request, answer))
            request = earlier
        for later, answer in reversed(links):
            request = later.after(request, answer)
        return request

    def _decoded(self, call: Call) -> Request | None:
        return decode_request(call, bytes(self._bodies[call.id]))


def flat_text(parts: Iterable[Part]) -> str:
    """The parts as text, for a format that cannot hold an image and can only say that there was one."""
    said = [part for part in parts if isinstance(part, Text | Media)]
    return "\n\n".join(part.text if isinstance(part, Text) else f"[{part.mime}]" for part in said)


def reasoning_in(message: Message) -> str:
    return "".join(part.text for part in message.parts if isinstance(part, Reasoning))


def built_in_id(step: Step, number: int) -> str:
    """Some providers give these calls no id, or the same one in every reply."""
    return f"built_in_{step.number}_{number}"
