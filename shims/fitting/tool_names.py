"""Tool names in the alphabet and length that an upstream takes."""

import re
from dataclasses import dataclass

from shims.ids import digest
from shims.notes import Notes
from shims.profile import Profile


@dataclass(frozen=True, slots=True)
class NameRule:
    length: int
    foreign: re.Pattern[str] = re.compile(r"[^a-zA-Z0-9_-]")  # matches what a name may not hold

    def apply(self, name: str) -> str:
        if len(name) <= self.length and not self.foreign.search(name):
            return name
        # Truncation alone would make long names collide.
        return f"{self.foreign.sub('_', name)[: self.length - 9]}_{digest(name, 8)}"

    def under(self, profile: Profile) -> "NameRule":
        return NameRule(profile.name_length, self.foreign) if profile.name_length else self


class ToolNames:
    """Renames the tools of one request, and keeps the way back."""

    def __init__(self, rule: NameRule) -> None:
        self._rule = rule
        self._fitted: dict[str, str] = {}

    def fitted(self, name: str, notes: Notes) -> str:
        if name not in self._fitted:
            self._fitted[name] = self._rule.apply(name)
            if self._fitted[name] != name:
                notes.add("renamed", f"tool {name} to {self._fitted[name]}")
        return self._fitted[name]

    @property
    def client_names(self) -> dict[str, str]:
        """The client's name for each tool that was renamed."""
        return {new: name for name, new in self._fitted.items() if new != name}

    def copy(self) -> "ToolNames":
        twin = ToolNames(self._rule)
        twin._fitted = dict(self._fitted)
        return twin
