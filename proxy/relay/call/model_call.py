"""What a source is asked for."""

from dataclasses import dataclass, replace
from functools import cached_property

from proxy.agents import Caller
from proxy.base.inbound import Inbound
from proxy.relay.upstreams.routing import Destination
from shims.dialect import Dialect
from shims.ids import is_ours
from shims.model import Request, Sampling
from shims.notes import Notes
from shims.profile import Profile
from shims.request.outgoing import ClientRequest, Outgoing, RequestStep, Target, patched, stepped, translated
from shims.wire.framing import Shape
from shims.wire.writer import ReplyIdentity


@dataclass(frozen=True, kw_only=True)
class ModelCall:
    """A decoded request, placed in its session. A wrapper that wants it sent otherwise passes on a changed copy."""

    inbound: Inbound
    caller: Caller
    asked: ClientRequest
    understood: bool  # if not, `request` has only its model, and only a tap can take the call
    continues: str  # the earlier reply that it named; `request` has that conversation spelled out
    session: str
    identity: ReplyIdentity
    destination: Destination
    forced: Sampling
    steps: tuple[RequestStep, ...] = ()  # these work on the normalized request, so any of them rules out a tap

    @property
    def request(self) -> Request:
        return self.asked.request

    @property
    def shape(self) -> Shape:
        """The framing that the client expects."""
        return self.inbound.route.shape_for(self.request.stream)

    @property
    def is_tap(self) -> bool:
        return can_tap(self.destination, self.inbound.dialect, self.continues) and not self.steps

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

    def with_step(self, step: RequestStep) -> "ModelCall":
        return replace(self, steps=(*self.steps, step))

    @cached_property
    def after_steps(self) -> Request:
        return stepped(self.request, self.steps, Notes())

    @cached_property
    def outgoing(self) -> Outgoing:
        """The request for the destination. Raises `Untranslatable`."""
        upstream, model = self.destination.upstream, self.destination.model
        target = Target(
            upstream.dialect, model, self.destination.profile, upstream.issuer(model), self.forced, upstream.body
        )
        return patched(self.asked, target) if self.is_tap else translated(self.asked, target, self.steps)


def can_tap(destination: Destination, client: Dialect, continues: str) -> bool:
    upstream = destination.upstream
    if upstream.dialect is not client or upstream.offline or destination.profile.translate:
        return False
    # An id that we made means nothing to the upstream, so the conversation must be sent in full.
    return not is_ours(continues)
