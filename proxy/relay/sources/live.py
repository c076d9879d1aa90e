"""The upstream as a source. It asks once; asking again is for `Retrying`."""

from contextlib import aclosing
from dataclasses import dataclass

from proxy.base.call_errors import CallFailed, ErrorResponse
from proxy.base.records import Headers
from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.body import ResponseBody
from proxy.relay.sources.source import SourceResponse
from proxy.relay.upstreams import response_headers
from proxy.relay.upstreams.client import HttpRequest, UpstreamClient
from proxy.relay.upstreams.locations import Locations
from proxy.relay.upstreams.upstream import Upstream
from shims.errors import failures
from shims.model import Failure
from shims.reply.pipes import PipeConfig

_MAX_ERROR_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Accepted:
    """An upstream's response that is no error."""

    status: int
    headers: Headers  # for the client
    body: ResponseBody


class Live:
    """Sends a call to its destination, and records the attempt."""

    def __init__(self, client: UpstreamClient) -> None:
        self._client = client

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        destination = call.destination
        outgoing = call.outgoing
        tap = call.is_tap
        upstream = destination.upstream
        url = upstream.address(outgoing.route, call.inbound.query if tap else [])
        headers = upstream.request_headers(call.inbound, tap=tap, session=call.session)
        request = HttpRequest("POST", url, headers, outgoing.body)
        record.call.model = destination.model or None
        record.detail.issuer = upstream.issuer(destination.model)
        record.changed(outgoing.notes, outgoing.sampling)
        accepted = await self.ask(upstream, request, record, verbatim=tap, reason=call.reason)
        config = PipeConfig(upstream.dialect, tap, destination.profile, outgoing.client_names)
        return SourceResponse(accepted.body, config, accepted.headers)

    async def ask(
        self,
        upstream: Upstream,
        request: HttpRequest,
        record: CallRecord,
        *,
        verbatim: bool,
        reason: str = "",
        locations: Locations | None = None,
    ) -> Accepted:
        """Any request at all. `verbatim` says that the answer is in the client's own dialect.

        With `locations` it is only passed through, so a redirect or a 304 is an answer too.
        """
        record.call.source = "live"
        record.call.upstream = upstream.name
        record.call.upstream_dialect = upstream.dialect.name
        attempt = record.asking(request, reason)
        response = await self._client.send(request)
        attempt.status = response.status
        attempt.response_headers = response.headers
        body = ResponseBody(response, record)
        located = locations.headers_for_client(response.status, response.headers) if locations else None
        if response.status >= 400 or (response.status >= 300 and located is None):
            raise await error_response(response.status, response.headers, body, record, verbatim=verbatim)
        headers = response_headers.for_client(response.headers, verbatim=verbatim) | (located or {})
        return Accepted(response.status, headers, body)


async def error_response(
    status: int, headers: Headers, body: ResponseBody, record: CallRecord, *, verbatim: bool
) -> CallFailed:
    """Read and close a response whose status is not one of success."""
    async with aclosing(body):
        try:
            text = record.scrubber.error_body(await body.read_all(_MAX_ERROR_BYTES))
        except CallFailed:
            text = b""  # the status still says what matters
    if status < 400:
        target = headers.get("location", "").partition("?")[0]
        return CallFailed(
            Failure(502, f"the upstream redirects to {target}, which is not followed; name the right URL")
        )
    failure = failures.from_response(status, text)
    if (delay := response_headers.retry_delay(headers)) is not None:
        failure.retry_after = delay
    return ErrorResponse(
        failure, status, response_headers.for_client(headers, verbatim=verbatim), text, verbatim=verbatim
    )
