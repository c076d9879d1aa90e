"""A tool call whose arguments are still arriving."""

from shims.jsonio import parse_object
from shims.model import ReasoningState, ToolCall
from shims.wire.json_extent import JsonExtent


class OpenCall:
    """Collects the fragments of one call. Asking after each one whether it is whole costs no more than reading it."""

    def __init__(self, call_id: str, name: str) -> None:
        self.id = call_id
        self.name = name
        self.seal: ReasoningState | None = None
        self.fragments: list[str] = []
        self._extent = JsonExtent()
        self._scanned = 0  # of the fragments
        self._closed = False  # the brackets have balanced, so nothing that follows can complete it
        self._valid = False

    @property
    def arguments(self) -> str:
        return "".join(self.fragments)

    @property
    def is_blank(self) -> bool:
        return self.arguments.strip() in ("", "null")

    @property
    def is_whole(self) -> bool:
        for fragment in self.fragments[self._scanned :]:
            if self._closed:
                self._valid = self._valid and not fragment.strip()
            elif self._extent.end_in(fragment) is not None:
                self._closed = True
                self._valid = parse_object(self.arguments) is not None
                break
        self._scanned = len(self.fragments)
        return self._valid and bool(self.name)

    def with_arguments(self, arguments: str) -> ToolCall:
        return ToolCall(self.id, self.name, arguments, seal=self.seal)

    def resent(self) -> str | None:
        """The last fragment, if it is the whole of the arguments and those before it were only beginnings of it."""
        *earlier, last = [fragment for fragment in self.fragments if fragment.strip()] or [""]
        if not earlier or parse_object(last) is None:
            return None
        whole, beginnings = _squeezed(last), [_squeezed(fragment) for fragment in earlier]
        were_increments = whole.startswith("".join(beginnings))
        return last if were_increments or all(map(whole.startswith, beginnings)) else None


def _squeezed(text: str) -> str:
    return "".join(text.split())
