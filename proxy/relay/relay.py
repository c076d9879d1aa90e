"""What lasts from one call to the next."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from proxy.inbound import Inbound
from proxy.records import Call, Record, Session
from proxy.relay.decoding import forced_values
from proxy.relay.exchange import Exchange
from proxy.relay.generation import Generation
from proxy.relay.lessons import Lessons
from proxy.relay.lineage import Lineage
from proxy.relay.live import Live
from proxy.relay.outlet import Client
from proxy.relay.side_routes import Counting, Listing, Passthrough
from proxy.relay.upstreams import Upstreams
from proxy.settings import Settings
from proxy.store.database import Database
from proxy.store.recorder import Recorder
from shims.model import Failure

if TYPE_CHECKING:
    from proxy.replay.player import Player

log = logging.getLogger("shimtap")

Observer = Callable[[Record, Session], None]  # told of each call as it ends, on the event loop
Gate = Callable[[Call, Session], Awaitable[None]]  # may raise `Refusal` to stop a model call

_EXCHANGES: dict[str, type[Exchange]] = {
    "generate": Generation,
    "count": Counting,
    "models": Listing,
    "other": Passthrough,
}


class Relay:
    def __init__(self, settings: Settings, database: Database, upstreams: Upstreams, player: "Player | None") -> None:
        self.settings = settings
        self.database = database
        self.upstreams = upstreams
        self.player = player
        self.forced = forced_values(settings)
        self.live = Live(settings.idle_timeout)
        self.lessons = Lessons()
        self.lineage = Lineage(database)
        self.recorder = Recorder(database)
        self.observers: list[Observer] = []
        self.gates: list[Gate] = []
        self.stopping = False

    async def handle(self, inbound: Inbound, client: Client, refusal: Failure | None = None) -> None:
        """Answer and record one request; with `refusal`, answer that. Cancel this when the client hangs up."""
        await _EXCHANGES[inbound.route.kind](self, inbound, client).run(refusal)

    def ended(self, record: Record, session: Session) -> None:
        if record.call.kind == "generate":
            self.lineage.remember(record.call, record.detail, session.name)
        for observer in self.observers:
            try:
                observer(record, session)
            except Exception:
                log.exception("an observer of calls failed")

    async def close(self) -> None:
        await self.live.close()
        await asyncio.to_thread(self.recorder.close)
