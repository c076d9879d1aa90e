"""The request that goes upstream: the client's own JSON with a few patches, or a full translation.

tap:          client's JSON -> steps -> the dialect's patch ---------------> sampling -> body
translation:  Request -> earlier state restored -> steps -> fit -> encode -> sampling -> body
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from shims.dialect import Dialect, Route
from shims.fitting.fit import fit
from shims.fitting.omit import without_references
from shims.fitting.tool_names import ToolNames
from shims.ids import is_ours
from shims.jsonio import merged
from shims.model import Json, Request, Sampling
from shims.notes import Notes
from shims.profile import Feature, Profile
from shims.request import cache_key, sampling, tool_schemas
from shims.request.earlier import EarlierReplies, foreign_state, restored
from shims.request.resume.checkpoints import Checkpoints
from shims.request.resume.serializing import serialized
from shims.request.resume.written_turns import WrittenTurns
from shims.request.steps.step import RequestStep, Tap, stepped


@dataclass(frozen=True, slots=True)
class ClientRequest:
    """What the client sent, in each of its forms."""

    route: Route
    body: bytes
    doc: Json
    request: Request
    losses: Notes = field(default_factory=Notes)  # what `request` has no place for
    earlier: EarlierReplies = field(default_factory=dict)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)


@dataclass(frozen=True, slots=True)
class Target:
    """Whom a request is written for."""

    dialect: Dialect
    model: str
    profile: Profile
    issuer: str = ""
    forced: Sampling = field(default_factory=dict)
    extra_fields: Json = field(default_factory=dict)  # the user's, for every request to this upstream
    conversation: str = ""  # an id that the upstream may know it by


@dataclass(frozen=True, slots=True)
class Outgoing:
    route: Route
    body: bytes
    notes: Notes
    sampling: Sampling
    client_names: Mapping[str, str] = field(default_factory=dict)  # of the tools that were renamed


def patched(asked: ClientRequest, target: Target, steps: Sequence[RequestStep] = ()) -> Outgoing:
    """The request for an upstream of the client's own dialect. With nothing to patch, it is the client's bytes."""
    notes = Notes()
    doc = dict(asked.doc)
    if steps:
        tap = Tap(doc, target.dialect, lambda request: encoded(request, target, notes, Checkpoints())[0])
        stepped(restored(asked.request, asked.earlier, target.issuer), steps, notes, tap)
    if asked.request.messages:  # else it could not be read, and goes on as it is
        foreign = foreign_state(asked.request, asked.earlier, target.issuer)
        target.dialect.patch(doc, target.profile, lambda state: state in foreign or is_ours(state), notes)
    if "tools" in doc and target.profile.refuses(Feature.REFERENCES):
        doc["tools"] = tool_schemas.changed(doc["tools"], partial(without_references, notes=notes))
    if target.dialect.model_field and target.model:
        doc[target.dialect.model_field] = target.model
    sent = _finish(doc, asked, target, notes)
    route = Route(asked.route.kind, asked.route.path, target.model, asked.route.shape)
    if doc == asked.doc:
        return Outgoing(route, asked.body, notes, sent)
    return Outgoing(route, serialized(doc, target.dialect.history_field, asked.checkpoints), notes, sent)


def translated(asked: ClientRequest, target: Target, steps: Sequence[RequestStep] = ()) -> Outgoing:
    dialect = target.dialect
    notes = Notes()
    notes.extend(asked.losses)
    request = stepped(restored(asked.request, asked.earlier, target.issuer), steps, notes)
    doc, client_names = encoded(request, target, notes, asked.checkpoints)
    if asked.route.kind == "count" and dialect.counting:
        doc = dialect.counting.body(doc, target.model)
    else:
        cache_key.apply(doc, request.cache_key, target.conversation, dialect, target.profile, notes)
    sent = _finish(doc, asked, target, notes)
    route = Route(asked.route.kind, "", target.model, "sse" if request.stream else "whole")
    return Outgoing(route, serialized(doc, dialect.history_field, asked.checkpoints), notes, sent, client_names)


def encoded(request: Request, target: Target, notes: Notes, checkpoints: Checkpoints) -> tuple[Json, dict[str, str]]:
    """The request fitted and in the target's dialect, and the client's name for each tool that had to be renamed."""
    dialect, model, profile = terms = target.dialect, target.model, target.profile
    names = ToolNames(dialect.names.under(profile))
    request = fit(replace(request, model=model), names, profile, notes)
    turns = checkpoints.fold("encode", request.messages, partial(WrittenTurns, *terms), terms)
    turns.close()
    notes.extend(turns.history.notes)
    notes.extend(turns.notes)
    doc = dialect.encode(replace(request, messages=turns.history.turns), turns.encoded, profile, notes)
    return doc, names.client_names | turns.history.names.client_names


def _finish(doc: Json, asked: ClientRequest, target: Target, notes: Notes) -> Sampling:
    """The changes that a tap and a translation both get. Returns the sampling values that are sent."""
    if target.model != asked.request.model:
        notes.add("forced", f"model {target.model} in place of {asked.request.model or 'none'}")
    if asked.route.kind != "generate":
        return {}
    sent = sampling.apply(doc, asked.request.sampling, target.forced, target.dialect, target.profile, notes)
    for name in sorted(target.profile.refused & doc.keys()):
        del doc[name]
        notes.add("dropped", f"{name}, which this upstream refuses")
    if target.extra_fields:
        doc |= merged(doc, target.extra_fields)
        notes.add("added", f"the configured body fields {', '.join(target.extra_fields)}")
    return sent
