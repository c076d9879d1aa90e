"""What a proxy does for an agent in a sandbox, whose only exit it is."""

from dataclasses import dataclass

from proxy.base.inbound import Inbound
from shims.model import Failure

WALLED_IN = "walled_in"  # the code of the `Failure` with which the way out is refused


@dataclass(frozen=True, slots=True)
class Confinement:
    session: str  # every call is in it, so that none gets round its limits
    allows_network: bool

    def check(self, inbound: Inbound) -> Failure | None:
        """Why the request is refused, if it is. Our own pages always are, since they show the whole store."""
        is_for_a_model = inbound.route.kind != "other"
        if inbound.is_api_call and (is_for_a_model or self.allows_network):
            inbound.session = self.session
            return None
        return Failure(403, "from a sandbox, shimtap passes only model calls", "final", WALLED_IN)
