"""What a source is asked for."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from proxy.agents import Caller, stopping
from proxy.base.call_errors import CallFailed, ErrorResponse
from proxy.base.inbound import Inbound
from proxy.relay.call.policy import Policy
from proxy.relay.upstreams.routing import Destination
from proxy.relay.upstreams.upstream import conversation_id
from shims.dialect import Dialect
from shims.errors.lost_input import ToolsDropped
from shims.errors.workarounds.search import Search
from shims.ids import is_ours
from shims.model import Failure, Mistake, Request, Sampling
from shims.notes import Notes
from shims.profile import Profile
from shims.request.outgoing import ClientRequest, Outgoing, Target, patched, translated
from shims.request.steps.correction import Correction
from shims.request.steps.step import RequestStep, stepped
from shims.wire.framing import Shape
from shims.wire.writer import ReplyIdentity


@dataclass(frozen=True, slots=True)
class Fallbacks:
    """Where else a call can go."""

    primary: Destination
    untried: tuple[Destination, ...]
    outage: CallFailed | None = None  # the first that the call has met


@dataclass(frozen=True, slots=True)
class Progress:
    """A call's attempts at one destination, until one is accepted."""

    policy: Policy
    search: Search
    errors: list[ErrorResponse] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ModelCall:
    """A decoded request, placed in its session. A wrapper that wants it sent otherwise passes on a changed copy."""

    inbound: Inbound
    caller: Caller
    asked: ClientRequest  # with any edits of a variant
    unedited: Request  # as the agent wrote it
    understood: bool  # if not, `request` has only its model, and only a tap can take the call
    continues: str  # the earlier reply that it named; `request` has that conversation spelled out
    session: str
    identity: ReplyIdentity
    destination: Destination
    forced: Sampling

    # How it is sent. A call has these only on its way from `Adapting` to `Live`.
    steps: tuple[RequestStep, ...] = ()

    # What its earlier attempts have led to.
    reason: str = ""  # why it is being sent again
    is_follow_up: bool = False  # the model has replied already, and the next reply goes on from that one
    corrections: tuple[Correction, ...] = ()
    fallbacks: Fallbacks | None = None
    progress: Progress | None = None  # at this destination
    dropped_tools: ToolsDropped | None = None  # by this destination, so they now go as text

    @property
    def request(self) -> Request:
        return self.asked.request

    @property
    def shape(self) -> Shape:
        """The framing that the client expects."""
        return self.inbound.route.shape_for(self.request.stream)

    @property
    def is_tap(self) -> bool:
        if self.steps and self.continues:  # the steps may change turns that the client's own JSON only refers to
            return False
        return can_tap(self.destination, self.inbound.dialect, self.continues)

    @property
    def is_on_chosen_model(self) -> bool:
        """Whether the user has put a model of their choice behind the client, in place of its own vendor's."""
        destination = self.destination
        if destination.upstream.dialect is not self.inbound.dialect:
            return True
        if destination.upstream.is_vendor:
            return False
        is_another_provider = destination.profile.name != Profile().name
        return destination.is_pinned or is_another_provider or not self.is_tap

    @property
    def is_with_own_vendor(self) -> bool:
        """Whether the client asks its own vendor for its own choice of model, and so knows both better than we do."""
        return self.destination.upstream.is_vendor and not (self.destination.is_pinned or self.is_on_chosen_model)

    def sent_to(self, destination: Destination) -> "ModelCall":
        corrections = tuple(replace(correction, is_native=False) for correction in self.corrections)
        return replace(self, destination=destination, corrections=corrections, progress=None, dropped_tools=None)

    def with_correction(self, correction: Correction) -> "ModelCall":
        """The follow-up that tells the model of an unrepairable tool call."""
        corrections = (*self.corrections, correction)
        reason = "the model was told of an unrepairable tool call"
        return replace(self, corrections=corrections, reason=reason, is_follow_up=True, progress=None)

    def giving_up_on(self, mistake: Mistake) -> Failure:
        """The error for a mistake that is not corrected. The agent's own retries would only bring it again."""
        return stopping(self.caller.name, mistake.failure.message, mistake.failure.code)

    def with_tools_as_text(self, evidence: ToolsDropped) -> "ModelCall":
        """The follow-up to a reply that was made without the tools."""
        reason = "the server left the tools out, so they go as text"
        return replace(self, dropped_tools=evidence, reason=reason, is_follow_up=True, progress=None)

    @cached_property
    def after_steps(self) -> Request:
        return stepped(self.request, self.steps, Notes())

    @cached_property
    def outgoing(self) -> Outgoing:
        """The request for the destination. Raises `Untranslatable`."""
        upstream, model = self.destination.upstream, self.destination.model
        target = Target(
            upstream.dialect,
            model,
            self.destination.profile,
            upstream.issuer(model),
            self.forced,
            upstream.body,
            conversation_id(self.session),
        )
        write = patched if self.is_tap else translated
        return write(self.asked, target, self.steps)


def can_tap(destination: Destination, client: Dialect, continues: str) -> bool:
    upstream = destination.upstream
    if upstream.dialect is not client or upstream.offline or destination.profile.translate:
        return False
    # An id that we made means nothing to the upstream, so the conversation must be sent in full.
    return not is_ours(continues)
