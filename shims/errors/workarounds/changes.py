"""A workaround is a change to how a request is sent, with the scope for which it may hold.

Most changes are to the profile. The classes' names are stored with what was learned, so they cannot change.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from typing import ClassVar, Literal

from msgspec import Struct
from msgspec.structs import replace

from shims.fitting.omit import MODEST_CAP, forces_a_tool
from shims.model import Media, Request, ToolResult
from shims.profile import Feature, Profile
from shims.tokens import request_tokens


class Scope(StrEnum):
    MODEL = "model"  # every call: the model lacks something
    SHAPE = "shape"  # requests with the same tools, schemas and options, one of which may be at fault
    CONVERSATION = "conversation"  # the fault may be in its history
    BALANCE = "balance"  # the same, but only briefly, since an account can be topped up


class _Change(Struct, frozen=True, tag=True, omit_defaults=True):
    """A change to a request that gets round a refusal. Its `str` says what the upstream refuses."""

    IS_PATCH: ClassVar[bool] = True  # it can be made in a client's own JSON; otherwise it needs a translation

    def applied(self, profile: Profile) -> Profile:
        return profile

    def is_loss_for(self, request: Request) -> bool:
        """Whether the model would see less of this request, or could do less for it."""
        return False


class WithoutField(_Change, frozen=True):
    """A sampling field by our name, or a top-level field by the dialect's."""

    name: str

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, refused=profile.refused | {self.name})

    def is_loss_for(self, request: Request) -> bool:
        return self.name in ("reasoning", "reasoning_effort", "thinking") and _reasons(request)

    def __str__(self) -> str:
        return self.name


class Without(_Change, frozen=True):
    IS_PATCH = False

    feature: Feature

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, without=profile.without | {self.feature})

    def is_loss_for(self, request: Request) -> bool:
        is_used_by = _USES.get(self.feature)
        return is_used_by is not None and is_used_by(request)

    def __str__(self) -> str:
        return self.feature


class CapAt(_Change, frozen=True):
    tokens: int

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, max_output_tokens=min(self.tokens, profile.max_output_tokens or self.tokens))

    def is_loss_for(self, request: Request) -> bool:
        return request.max_tokens is None or request.max_tokens > self.tokens

    def __str__(self) -> str:
        return f"an output cap above {self.tokens}"


class AlwaysCapAt(CapAt, frozen=True):
    """Caps the output even where the client set no cap."""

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

    def is_loss_for(self, request: Request) -> bool:
        thinking = request.thinking
        return thinking is not None and (thinking.effort or thinking.level) not in self.efforts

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
    """Sends back only the reasoning state that was issued after the first `after` messages."""

    IS_PATCH = False

    after: int

    def applied(self, profile: Profile) -> Profile:
        return replace(profile, stale_turns=max(self.after, profile.stale_turns))

    def is_loss_for(self, request: Request) -> bool:
        return True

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

    def __str__(self) -> str:
        return "the client's own form of the request"


class InDialect(_Change, frozen=True):
    """The upstream's other endpoint. This alone changes the destination, not its profile."""

    IS_PATCH = False

    dialect: str

    def __str__(self) -> str:
        return f"such requests in any dialect but {self.dialect}"


class PromptedTools(_Change, frozen=True):
    """The tools go as text in the system prompt."""

    def is_loss_for(self, request: Request) -> bool:
        return bool(request.tools)

    def __str__(self) -> str:
        return "native tools"


class TrimTo(_Change, frozen=True):
    """Old tool results make way, until our estimate of the request is within `tokens`."""

    tokens: int
    window: int | None  # as it was known then. With another window the figure means nothing

    def is_loss_for(self, request: Request) -> bool:
        return request_tokens(request) > self.tokens

    def __str__(self) -> str:
        return f"a history above about {self.tokens:,} tokens"


class NativeTools(_Change, frozen=True):
    """No change, but evidence against one: the model has made a native call, or tools as text changed nothing."""

    def __str__(self) -> str:
        return "does not lose native tools"


class NothingHelps(_Change, frozen=True):
    """No change, but a reason to try none: every plainer form of this very request was refused too."""

    request: str  # a digest

    def __str__(self) -> str:
        return "refuses one request in every form"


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
    | PromptedTools
    | TrimTo
    | NativeTools
    | NothingHelps
)


class Workaround(Struct, frozen=True, omit_defaults=True):
    change: Change
    scope: Scope  # the widest that it can have, once it is proven
    is_stated: bool = False  # the error gives it as a rule of the model, and does not merely mention its subject


Workarounds = tuple[Workaround, ...]


def adapted(profile: Profile, workarounds: Iterable[Workaround]) -> Profile:
    for workaround in workarounds:
        profile = workaround.change.applied(profile)
        if not workaround.change.IS_PATCH:
            profile = replace(profile, translate=True)
    return profile


def other_dialect(workarounds: Iterable[Workaround]) -> str | None:
    return next((each.change.dialect for each in workarounds if isinstance(each.change, InDialect)), None)


def _reasons(request: Request) -> bool:
    return request.thinking is not None and not request.thinking.off


def _media_types(request: Request) -> Iterator[str]:
    for message in request.messages:
        for part in message.parts:
            if isinstance(part, Media):
                yield part.mime
            elif isinstance(part, ToolResult):
                yield from (media.mime for media in part.media)


# The features that are missed, and which requests miss each. The others only change how the same thing is said.
_USES: dict[Feature, Callable[[Request], bool]] = {
    Feature.THINKING: _reasons,
    Feature.EFFORT: _reasons,
    Feature.THINKING_WITH_TOOLS: lambda request: _reasons(request) and bool(request.tools),
    Feature.THINKING_WITH_FORCED_TOOL: lambda request: _reasons(request) and forces_a_tool(request),
    Feature.EARLIER_REASONING: lambda request: len(request.messages) > 1,
    Feature.REASONING_DETAILS: lambda request: len(request.messages) > 1,
    Feature.CACHE_MARKS: lambda request: True,
    Feature.FORCED_TOOL: forces_a_tool,
    Feature.JSON_SCHEMA: lambda request: request.output is not None,
    Feature.JSON_MODE: lambda request: request.output is not None,
    Feature.LARGE_CAP: lambda request: (request.max_tokens or 0) > MODEST_CAP,
    Feature.STOP_SEQUENCES: lambda request: bool(request.stop),
    Feature.IMAGES: lambda request: any(mime.startswith("image/") for mime in _media_types(request)),
    Feature.FILES: lambda request: any(not mime.startswith("image/") for mime in _media_types(request)),
}
