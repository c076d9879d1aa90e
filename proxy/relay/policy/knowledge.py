"""All that is known of each model. Everything here expires, and no other part of the relay keeps any of it."""

import asyncio
from collections.abc import Hashable, Sequence
from contextlib import suppress

from cachetools import TLRUCache, TTLCache

from proxy.base.errors import StoreError
from proxy.base.inbound import Inbound
from proxy.base.once import Warnings
from proxy.base.records import now_ms
from proxy.relay.policy.cache import WorkaroundCache
from proxy.relay.upstreams.client import UpstreamClient
from proxy.relay.upstreams.probing import Probe
from proxy.relay.upstreams.routing import Destination
from proxy.relay.upstreams.server_facts import ServerFacts
from proxy.store.database import Database
from proxy.store.workarounds import ModelKey, largest_answered
from shims.errors.workarounds.changes import NativeTools, NothingHelps, PromptedTools, Scope
from shims.errors.workarounds.learned import LearnedWorkaround, RequestKey

_ASK_AGAIN_AFTER_S = 300  # a server can be restarted with another window
_LOADING_PATIENCE_S = 60  # before an agent is started without its window
_UNLOADED_FOR_S = 1  # the first call loads the model
_KEPT_WHILE_UNLOADED_S = 24 * 3600  # a model that was unloaded most often comes back the same
_SIZE_IS_EVIDENCE_FOR_MS = 3600 * 1000
_MODELS = 256
_TRIMS = 1024
_NOTHING = ServerFacts()
_WHO = {
    Scope.MODEL: "calls",
    Scope.SHAPE: "calls with these tools and options",
    Scope.CONVERSATION: "calls of this conversation",
}


class ModelKnowledge:
    """What a model's server says of it, and the workarounds that it has needed."""

    def __init__(self, client: UpstreamClient, database: Database) -> None:
        self.workarounds = WorkaroundCache(database)
        self._client = client
        self._warnings = Warnings()
        self._database = database
        self._fresh: TLRUCache[tuple[str, str], ServerFacts] = TLRUCache(_MODELS, _expiry)
        self._last: TTLCache[tuple[str, str], ServerFacts] = TTLCache(_MODELS, _KEPT_WHILE_UNLOADED_S)
        self._checked_trims: TTLCache[Hashable, bool] = TTLCache(_TRIMS, _ASK_AGAIN_AFTER_S)
        self._asking: dict[tuple[str, str, bool], asyncio.Task[ServerFacts]] = {}

    # What the server says. The window that the user set comes before any that it gives.

    def known_facts(self, destination: Destination) -> ServerFacts:
        """What the server last said, without asking it again."""
        said = self._last.get(_key(destination), _NOTHING)
        if window := destination.upstream.context_window:
            return ServerFacts(window) | said
        return said

    async def facts(self, destination: Destination, inbound: Inbound) -> ServerFacts:
        """`inbound` brings the client's key."""
        if self._is_due(destination):
            await self.ask_now(destination, inbound)
        return self.known_facts(destination)

    async def facts_for_a_call(self, destination: Destination, inbound: Inbound) -> ServerFacts:
        """A server that says little until the model is loaded is asked to load it, as the call would."""
        await self.facts(destination, inbound)
        said = self._fresh.get(_key(destination))
        if said and said.server.loads_without_a_call and not said.window:
            await self.ask_now(destination, inbound, load=True)
        return self.known_facts(destination)

    async def facts_for_a_trim(self, destination: Destination, inbound: Inbound, trim: Hashable) -> ServerFacts:
        """Ask a local server again, but only once for each `trim`, which names a session and how much it loses."""
        key, server = (_key(destination), trim), self.known_facts(destination).server
        if server and key not in self._checked_trims:
            self._checked_trims[key] = True
            await self.ask_now(destination, inbound, load=server.loads_without_a_call)
        return self.known_facts(destination)

    async def ask_now(self, destination: Destination, inbound: Inbound, *, load: bool = False) -> ServerFacts:
        """Ask the server, whatever is cached. Calls that come together share one round of questions."""
        key = (*_key(destination), load)
        if key not in self._asking:
            self._asking[key] = asyncio.create_task(self._ask(destination, self._client, inbound, load=load))
            self._asking[key].add_done_callback(lambda _: self._asking.pop(key))
        return await asyncio.shield(self._asking[key])

    def facts_before_serving(self, destination: Destination, *, load: bool) -> ServerFacts:
        """Ask the server from code that has no event loop. With `load`, a silent server is made to load the model."""

        async def ask() -> None:
            client = UpstreamClient(_LOADING_PATIENCE_S)  # connections belong to the loop that made them
            try:
                await self._ask(destination, client, None, load=load)
            finally:
                await client.close()

        if self._is_due(destination):
            asyncio.run(ask())
        return self.known_facts(destination)

    def doubt_facts(self, destination: Destination) -> None:
        """Let the facts of an unreachable server expire, since it may come back with other settings."""
        self._fresh.pop(_key(destination), None)

    def _is_due(self, destination: Destination) -> bool:
        upstream = destination.upstream
        return upstream.is_named and not upstream.offline and _key(destination) not in self._fresh

    async def _ask(
        self, destination: Destination, client: UpstreamClient, inbound: Inbound | None, *, load: bool
    ) -> ServerFacts:
        said = await Probe(destination, client, inbound).facts(load=load)
        key = _key(destination)
        self._fresh[key] = said
        self._last[key] = said if said.window else said | self._last.get(key, _NOTHING)
        return said

    # What its answers have shown.

    def learn(
        self,
        model: ModelKey,
        request: RequestKey,
        added: Sequence[LearnedWorkaround],
        disproved: Sequence[LearnedWorkaround] = (),
    ) -> None:
        before = self.workarounds.current(model)
        known = {each.identity for each in before}
        news = [each for each in added if each.identity not in known]
        wider = [widened for each in news if (widened := request.widened(each, before))]
        self.workarounds.revise(model, [*wider, *added], disproved)
        for each in (*news, *wider):
            if not isinstance(each.changes[0], NativeTools | NothingHelps):
                self._warnings.once(f"{model.model} at {model.upstream} {_in_words(each)}")

    async def has_answered(self, model: ModelKey, size: int) -> bool:
        """Whether the model has lately answered a request of at least this many bytes."""
        since = now_ms() - _SIZE_IS_EVIDENCE_FOR_MS
        with suppress(StoreError):  # the recorder reports a store that is down
            return size <= await asyncio.to_thread(largest_answered, self._database, model.upstream, model.model, since)
        return False


def _key(destination: Destination) -> tuple[str, str]:
    return destination.upstream.name, destination.model


def _expiry(key: tuple[str, str], facts: ServerFacts, now: float) -> float:
    is_yet_to_load = facts.server and not facts.window
    return now + (_UNLOADED_FOR_S if is_yet_to_load else _ASK_AGAIN_AFTER_S)


def _in_words(learned: LearnedWorkaround) -> str:
    who, change = _WHO[learned.scope], learned.changes[0]
    if isinstance(change, PromptedTools):
        return f"takes no tools ({learned.refusal}); {who} have them in the system prompt from now on"
    if learned.is_guess:
        return f"took a plainer request after an error that names no cause ({learned.refusal})"
    return f"refuses {change}; {who} go without from now on"
