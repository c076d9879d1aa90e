"""The calls that this process has served lately, by the keys that lead to them."""

from dataclasses import dataclass

from cachetools import LRUCache
from msgspec.structs import replace

from proxy.base.records import Call, Detail, Session
from shims.model import ToolCall
from shims.request.earlier import EarlierReply

_REMEMBERED = 6144
_PER_KEY = 32  # identical runs share their keys; any more of them are found in the store


@dataclass(frozen=True, slots=True)
class EarlierCall:
    id: str
    session: str
    session_is_inferred: bool
    answered: bool
    handle: str | None
    answer: str | None
    reply: EarlierReply

    @classmethod
    def of(cls, call: Call, detail: Detail, session: Session) -> "EarlierCall":
        parts = detail.reply.parts if detail.reply else []
        # The client hands the arguments back itself, and they can be large.
        slim = [replace(part, arguments="") if isinstance(part, ToolCall) else part for part in parts]
        return cls(
            id=call.id,
            session=session.name,
            session_is_inferred=session.named_by == "inferred",
            answered=call.outcome == "ok",
            handle=call.handle,
            answer=call.answer,
            reply=EarlierReply(detail.issuer, slim),
        )


class RecentCalls:
    """Recent calls, and which of them were continued, so that no two identical conversations take the same one."""

    def __init__(self) -> None:
        self._by_key: LRUCache[str, tuple[EarlierCall, ...]] = LRUCache(_REMEMBERED, getsizeof=len)
        self._followers: LRUCache[str, str] = LRUCache(_REMEMBERED)  # by a call's id, that of the one after it

    def add(self, call: Call, detail: Detail, session: Session) -> None:
        earlier = EarlierCall.of(call, detail, session)
        for key in filter(None, (call.thread, call.handle, call.answer)):
            self._by_key[key] = (earlier, *self.with_key(key))[:_PER_KEY]
        if not earlier.answered and call.parent_id and self._followers.get(call.parent_id) == call.id:
            del self._followers[call.parent_id]  # for the retry

    def with_key(self, key: str) -> tuple[EarlierCall, ...]:
        """The latest first."""
        return self._by_key.get(key, ())

    def is_followed(self, earlier: EarlierCall) -> bool:
        return earlier.id in self._followers

    def follow(self, earlier: EarlierCall, call_id: str) -> None:
        self._followers.setdefault(earlier.id, call_id)
