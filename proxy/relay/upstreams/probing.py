"""Ask a server about its model: quickly, and without failing if it does not say."""

import asyncio
from contextlib import suppress
from urllib.parse import quote, urlsplit

from proxy import __version__
from proxy.base.call_errors import CallFailed
from proxy.base.inbound import Inbound, classify
from proxy.relay.upstreams.client import HttpRequest, UpstreamClient
from proxy.relay.upstreams.model_list import ModelList, as_page, read_pages
from proxy.relay.upstreams.routing import Destination
from proxy.relay.upstreams.server_facts import (
    LLAMA_CPP,
    LM_STUDIO,
    OLLAMA,
    OWN_ROUTES,
    ServerFacts,
    ServerKind,
    from_list,
    from_ollama_under_another_name,
)
from shims.dialect import VERSION_SEGMENT, Route
from shims.jsonio import dumps
from shims.model import Json

_PATIENCE_S = 2
_MAX_ANSWER_BYTES = 16 * 2**20


class Probe:
    """The questions about one model. A request that fails or takes too long counts as an empty answer."""

    def __init__(self, destination: Destination, client: UpstreamClient, inbound: Inbound | None) -> None:
        self._upstream = destination.upstream
        self._model = destination.model
        self._client = client
        self._listing_url = self._upstream.address(Route("models"), [])
        headers = self._upstream.request_headers(inbound or classify("GET", "/", "", {}, ""), tap=False)
        self._headers = headers | {"user-agent": f"shimtap/{__version__} (probe)"}

    async def facts(self, *, load: bool) -> ServerFacts:
        """With `load`, a server is made to load the model if it has not, as the first call would."""
        models, facts = await asyncio.gather(self.models(), self._from_own_routes())
        listed = from_list(models, self._model)
        if listed.server or not facts.server:  # else the list can only give the window that the model was trained for
            facts |= listed
        if load and not facts.window and (loading := self._loading(facts.server)):
            answer = await self._ask(loading, patience=None)  # the client's own limit holds
            facts = await self.facts(load=False)
            if facts.server == OLLAMA and answer.get("done") and not facts.window:
                facts |= from_ollama_under_another_name(await self._get(self._from_root("/api/ps")))
        return facts

    async def models(self) -> ModelList:
        return await read_pages(lambda query: self._get(self._upstream.address(Route("models"), query)))

    async def _from_own_routes(self) -> ServerFacts:
        routes = {} if self._is_hosted else OWN_ROUTES
        answers = await asyncio.gather(*(self._get(self._from_root(path)) for path in routes))
        facts = ServerFacts()
        for read, answer in zip(routes.values(), answers, strict=True):
            facts |= read(answer, self._model)
        return facts

    def _loading(self, server: ServerKind) -> HttpRequest | None:
        if server == LLAMA_CPP:  # its router answers this once the model is loaded
            return HttpRequest("GET", self._from_root("/props?model={model}"), self._headers)
        if server == OLLAMA and not self._model.endswith((":cloud", "-cloud")):  # with no prompt it only loads
            return self._post("/api/generate", {})
        if server == LM_STUDIO:  # a model that its own route loads would stay in memory for good
            return self._post("/v1/chat/completions", {"messages": [{"role": "user", "content": "."}], "max_tokens": 1})
        return None

    def _post(self, path: str, fields: Json) -> HttpRequest:
        headers = self._headers | {"content-type": "application/json"}
        return HttpRequest("POST", self._from_root(path), headers, dumps({"model": self._model, **fields}))

    @property
    def _is_hosted(self) -> bool:
        """A provider with a profile of its own runs none of the servers that people start themselves."""
        upstream = self._upstream
        return upstream.is_vendor or (upstream.url.startswith("https:") and bool(upstream.profile.hosts))

    def _from_root(self, path: str) -> str:
        parts = urlsplit(self._listing_url)
        base = VERSION_SEGMENT.split(parts.path.removesuffix("/models"))[0].removesuffix("/api")
        model = quote(self._model, safe="", errors="replace")
        return f"{parts.scheme}://{parts.netloc}{base}{path.format(model=model)}"

    async def _get(self, url: str) -> Json:
        return await self._ask(HttpRequest("GET", url, self._headers), _PATIENCE_S)

    async def _ask(self, request: HttpRequest, patience: float | None) -> Json:
        body = bytearray()
        with suppress(CallFailed, TimeoutError):
            async with asyncio.timeout(patience):
                response = await self._client.send(request)
                try:
                    while response.status == 200 and len(body) < _MAX_ANSWER_BYTES and (data := await response.read()):
                        body += data
                finally:
                    await response.close()
        return as_page(bytes(body))
