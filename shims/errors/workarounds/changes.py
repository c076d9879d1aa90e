"""A workaround is a change to the profile, with the scope for which it holds."""

from collections.abc import Iterable
from enum import StrEnum
from typing import ClassVar, Literal

from msgspec import Struct
from msgspec.structs import replace

from shims.profile import Feature, Profile


class Scope(StrEnum):
    MODEL = "model"  # every call: the model lacks something
    SHAPE = "shape"  # requests with the same tools, schemas and options, one of which may be at fault
    CONVERSATION = "conversation"  # the fault may be in its history
    BALANCE = "balance"  # the same, but only briefly, since an account can be topped up


class _Change(Struct, frozen=True, tag=True, omit_defaults=True):
    """As text, each says what the upstream refuses."""

    IS_PATCH: ClassVar[bool] = True  # it can be made in a client's own JSON; otherwise it needs a translation


class WithoutField(_Change, frozen=True):
    """A sampling field by our name, or a top-level field by the dialect's."""

    name: str

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, refused=profile.refused | {self.name})

    def __str__(self) -> str:
        return self.name


class Without(_Change, frozen=True):
    IS_PATCH = False

    feature: Feature

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, without=profile.without | {self.feature})

    def __str__(self) -> str:
        return self.feature


class CapAt(_Change, frozen=True):
    tokens: int

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, max_output_tokens=min(self.tokens, profile.max_output_tokens or self.tokens))

    def __str__(self) -> str:
        return f"an output cap above {self.tokens}"


class AlwaysCapAt(CapAt, frozen=True):
    """Also where the client set no cap."""

    IS_PATCH = False

    def applied(self, profile: Profile) -> Profile:
        return replace(CapAt.applied(self, profile), cap_required=True)


class CapNamed(_Change, frozen=True):
    field: Literal["max_tokens", "max_completion_tokens"]

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, cap_field=self.field)

    def __str__(self) -> str:
        return f"any name for the output cap but {self.field}"


class OnlyEfforts(_Change, frozen=True):
    efforts: tuple[str, ...]

    def applied(self, profile: Profile) -> Profile:
        common = tuple(effort for effort in profile.efforts if effort in self.efforts)
        return replace(profile, efforts=common or self.efforts)

    def __str__(self) -> str:
        return f"any reasoning effort but {', '.join(self.efforts)}"


class DefaultEffort(_Change, frozen=True):
    effort: str

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, default_effort=self.effort)

    def __str__(self) -> str:
        return "a request that sets no reasoning effort"


class ReasoningInEveryTurn(_Change, frozen=True):
    def applied(self, profile: Profile) -> Profile:
        return replace(profile, reasoning_field="reasoning_content", reasoning_required=True, blank_reasoning=" ")

    def __str__(self) -> str:
        return "earlier turns that lack reasoning_content"


class SignedCalls(_Change, frozen=True):
    def applied(self, profile: Profile) -> Profile:
        return replace(profile, signed_calls=True)

    def __str__(self) -> str:
        return "earlier tool calls that lack a signature"


class FreshReasoning(_Change, frozen=True):
    """Only the state that was issued after so many messages goes back."""

    IS_PATCH = False

    after: int

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, stale_turns=max(self.after, profile.stale_turns))

    def __str__(self) -> str:
        return f"the reasoning state of the first {self.after} messages"


class AlternatingRoles(_Change, frozen=True):
    IS_PATCH = False

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, assistant_after_tool=True)

    def __str__(self) -> str:
        return "roles that do not alternate"


class IdsOfLength(_Change, frozen=True):
    IS_PATCH = False

    length: int

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, id_length=self.length)

    def __str__(self) -> str:
        return f"tool-call ids other than {self.length} letters and digits"


class Translated(_Change, frozen=True):
    IS_PATCH = False

    def applied(self, profile: Profile) -> Profile:
        return profile

    def __str__(self) -> str:
        return "the client's own form of the request"


class InDialect(_Change, frozen=True):
    """The upstream's other endpoint. This alone changes the destination, not its profile."""

    IS_PATCH = False

    dialect: str

    def applied(self, profile: Profile) -> Profile:
        return profile

    def __str__(self) -> str:
        return f"such requests in any dialect but {self.dialect}"


Change = (
    WithoutField
    | Without
    | CapAt
    | AlwaysCapAt
    | CapNamed
    | OnlyEfforts
    | DefaultEffort
    | ReasoningInEveryTurn
    | SignedCalls
    | FreshReasoning
    | AlternatingRoles
    | IdsOfLength
    | Translated
    | InDialect
)


class Workaround(Struct, frozen=True):
    change: Change
    scope: Scope  # once it is known to be needed


Workarounds = tuple[Workaround, ...]


def adapted(profile: Profile, workarounds: Iterable[Workaround]) -> Profile:
    for workaround in workarounds:
        profile = workaround.change.applied(profile)
        if not workaround.change.IS_PATCH:
            profile = replace(profile, translate=True)
    return profile


def other_dialect(workarounds: Iterable[Workaround]) -> str | None:
    return next((each.change.dialect for each in workarounds if isinstance(each.change, InDialect)), None)
