"""One form of a request, as those who look for a workaround need to see it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from shims.errors.workarounds.changes import Scope, WithoutField, Workaround
from shims.errors.workarounds.reading import value_at
from shims.fitting import efforts
from shims.jsonio import loads
from shims.model import Json, Request, Sampling
from shims.profile import Profile

Rule = Callable[[str, "CandidateRequest"], Iterable[Workaround]]  # from an error's words and what was sent


@dataclass(frozen=True, slots=True, kw_only=True)
class Refusals:
    """What a dialect knows of how its upstreams refuse."""

    rules: Sequence[Rule]  # in order of blame
    essential: frozenset[str]  # top-level fields whose loss would change what is asked
    additions: tuple[str, ...] = ()  # top-level fields that we add of our own accord
    effort_path: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class CandidateRequest:
    """A request as it would go upstream under some workarounds."""

    request: Request
    model: str
    body: bytes
    profile: Profile
    refusals: Refusals
    is_tap: bool
    sampling: Sampling  # what is sent
    forced: Sampling

    @cached_property
    def doc(self) -> Json:
        doc: Json = loads(self.body)
        return doc

    @property
    def cap(self) -> int:
        cap = self.request.max_tokens or self.profile.default_output_tokens
        return min(cap, self.profile.max_output_tokens or cap)

    @property
    def effort(self) -> str:
        """The one that is sent, in whichever way the dialect says it."""
        sent = value_at(self.doc, self.refusals.effort_path)
        if isinstance(sent, str):
            return sent.lower()
        is_off = self.request.thinking and self.request.thinking.off
        return efforts.OFF if is_off else ""

    @property
    def optional_fields(self) -> list[str]:
        """A tap client's own top-level options."""
        if not self.is_tap:
            return []
        return [name for name in self.doc if name not in self.refusals.essential and name not in self.sampling]

    def without_sampling(self, name: str) -> Workaround:
        """A client's own value may just be a bad one."""
        return Workaround(WithoutField(name), Scope.MODEL if name in self.forced else Scope.SHAPE)

    def differs_from(self, other: "CandidateRequest") -> bool:
        """A translation may write the same JSON as the client did, in another order."""
        if self.is_tap == other.is_tap:
            return self.body != other.body
        return self.doc != other.doc
