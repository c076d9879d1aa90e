"""How a call is treated at its destination. `proxy.relay.policy` decides it."""

from dataclasses import dataclass
from typing import Literal

from proxy.relay.upstreams.server_facts import OTHER_SERVER, ServerKind


@dataclass(frozen=True, slots=True)
class Policy:
    """The defaults change nothing, which is what a vendor's own agent gets."""

    window: int | None = None
    output_cap: int | None = None
    tool_calls: Literal["native", "prompted", "auto"] = "native"  # auto: native, until it shows that they do not work
    repairs: bool = False
    trims: bool = False
    server: ServerKind = OTHER_SERVER
