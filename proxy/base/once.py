"""Warnings that are worth one line in the log, however many calls give cause for them."""

import logging

from cachetools import LRUCache

from proxy.base.terminal import one_line

log = logging.getLogger("shimtap")

_REMEMBERED = 1000
_LONGEST = 1000


class Warnings:
    def __init__(self) -> None:
        self._given: LRUCache[object, bool] = LRUCache(_REMEMBERED)

    def once(self, text: str, subject: object = None) -> None:
        """`subject` tells two warnings apart where their texts vary, as with a figure in them."""
        subject = subject or text
        if subject not in self._given:
            self._given[subject] = True
            log.warning("%s", one_line(text, _LONGEST))
