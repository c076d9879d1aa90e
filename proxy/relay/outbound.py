"""The request that goes upstream: the client's own JSON with a few patches, or a full translation."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from proxy.inbound import Inbound
from proxy.records import Headers
from proxy.relay import decoding
from proxy.relay.lessons import STALE_SEALS
from proxy.relay.lineage import History
from proxy.relay.upstreams import Upstream
from shims.dialect import Route
from shims.fit import fit
from shims.ids import seed_in
from shims.jsonio import dumps
from shims.model import Json, Request, Sampling
from shims.notes import Notes
from shims.profile import Profile


@dataclass(slots=True)
class Outbound:
    method: str
    url: str
    headers: Headers
    body: bytes
    notes: Notes = field(default_factory=Notes)
    sampling: Sampling = field(default_factory=dict)
    client_names: dict[str, str] = field(default_factory=dict)  # of the tools that were renamed


@dataclass(frozen=True, slots=True)
class Plan:
    """All that decides the outbound request, but for the profile, which a refusal may change."""

    inbound: Inbound
    doc: Json
    request: Request
    history: History
    upstream: Upstream
    model: str
    forced: Sampling
    tap: bool

    def build(self, profile: Profile) -> Outbound:
        inbound, dialect, notes = self.inbound, self.upstream.dialect, Notes()
        generating = inbound.route.kind == "generate"
        names: dict[str, str] = {}
        if self.tap:
            doc = self._patched(profile, notes)
            route = Route(inbound.route.kind, inbound.route.path, self.model, inbound.route.shape)
        else:
            request = self.history.restored(self.request, self.upstream.issuer(self.model))
            if STALE_SEALS in profile.refused:
                request = self.request
                notes.add("dropped", f"{STALE_SEALS}, which the upstream no longer accepts")
            request, names = fit(replace(request, model=self.model), dialect.names, profile, notes)
            doc = dialect.encode(request, profile, notes)
            if not generating and dialect.counting:
                doc = dialect.counting.body(doc, self.model)
            route = Route(inbound.route.kind, "", self.model, "sse" if request.stream else "whole")
        if self.model != self.request.model:
            notes.add("forced", f"model {self.model} in place of {self.request.model or 'none'}")

        sent: Sampling = {}
        if generating:
            if self.forced or self.request.sampling:
                sent = decoding.apply(doc, self.request.sampling, self.forced, dialect, profile, notes)
            for name in sorted(profile.refused & doc.keys()):
                del doc[name]
                notes.add("dropped", f"{name}, which this upstream refuses")
            if self.upstream.body:
                doc = _with_fields(doc, self.upstream.body)
                notes.add("added", f"the configured body fields {', '.join(self.upstream.body)}")
        body = inbound.body if self.tap and doc == self.doc else dumps(doc)
        url = self.upstream.address(route, inbound.query if self.tap else [])
        return Outbound("POST", url, self.upstream.request_headers(inbound, tap=self.tap), body, notes, sent, names)

    def _patched(self, profile: Profile, notes: Notes) -> Json:
        dialect, doc = self.upstream.dialect, dict(self.doc)
        foreign = self.history.foreign_seals(self.request, self.upstream.issuer(self.model))
        if self.request.messages:  # else it could not be read, and goes on as it is
            dialect.patch(doc, profile, lambda seal: seal in foreign or bool(seed_in(seal)), notes)
        if dialect.model_field and self.model:
            doc[dialect.model_field] = self.model
        return doc


def _with_fields(doc: Json, extra: Json) -> Json:
    return doc | {
        key: _with_fields(doc[key], value) if isinstance(value, dict) and isinstance(doc.get(key), dict) else value
        for key, value in extra.items()
    }
