"""Replies that broke off, as when the user pressed Esc.

An agent keeps as much of such a reply in its history as it had read, which may be none of it, and is never the same
in two runs. So these replies are no part of a story.
"""

from collections.abc import Iterable

from shims.model import Message

BROKEN_OFF = "[shimtap] This reply breaks off here."  # the text of one that has none of its own


class Interruptions:
    """The beginnings of a recording's unfinished replies."""

    def __init__(self, unfinished: Iterable[Message]) -> None:
        self._beginnings = [(reply.text.strip(), {call.id for call in reply.calls}) for reply in unfinished]
        self._beginnings.append((BROKEN_OFF, set()))

    def include(self, reply: Message) -> bool:
        text = reply.text.strip()
        ids = {call.id for call in reply.calls}
        return any(ids <= all_ids and all_text.startswith(text) for all_text, all_ids in self._beginnings)
