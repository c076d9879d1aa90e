"""Writing a conversation for an upstream, as a fold over its messages."""

from copy import copy

from shims.dialect import Dialect
from shims.fitting.history import History
from shims.fitting.tool_names import ToolNames
from shims.model import Json, Message
from shims.notes import Notes
from shims.profile import Profile


class WrittenTurns:
    """Fits each message, and encodes each turn once it is final."""

    def __init__(self, dialect: Dialect, model: str, profile: Profile) -> None:
        self.history = History(ToolNames(dialect.names.under(profile)), profile)
        self.encoded: list[Json] = []
        self.notes = Notes()  # of the encoding
        self._dialect = dialect
        self._model = model
        self._profile = profile
        self._turns_encoded = 0

    def copy(self) -> "WrittenTurns":
        twin = copy(self)
        twin.history = self.history.copy()
        twin.encoded = list(self.encoded)
        twin.notes = self.notes.copy()
        return twin

    def add(self, items: list[Message]) -> None:
        self.history.add(items)
        self._encode(self.history.turns[self._turns_encoded : -1])

    def close(self) -> None:
        self.history.close()
        self._encode(self.history.turns[self._turns_encoded :])

    def _encode(self, turns: list[Message]) -> None:
        self.encoded += self._dialect.encode_turns(turns, self._model, self._profile, self.notes)
        self._turns_encoded += len(turns)
