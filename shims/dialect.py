"""What a dialect must offer. Each folder beside this file builds one `Dialect`; `registry` lists them."""

import re
from collections.abc import Callable, Container, Mapping, MutableMapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Any, Literal

from shims.errors.workarounds.candidate import Refusals
from shims.fitting.tool_names import NameRule
from shims.model import Failure, Json, Message, Request
from shims.notes import Notes
from shims.profile import Profile
from shims.wire.built_in import BuiltInTools
from shims.wire.declared import Declared
from shims.wire.framing import Shape
from shims.wire.reader import Reader
from shims.wire.texts import TextChange
from shims.wire.transcript import Transcript
from shims.wire.writer import Writer

RouteKind = Literal["generate", "count", "models", "other"]

VERSION_SEGMENT = re.compile(r"/v\d+(?:(?:alpha|beta)\d*)?(?=/|$)")


@dataclass(frozen=True, slots=True)
class Route:
    kind: RouteKind
    path: str = ""  # from the version segment on; any base path before it is the client's own business
    model: str = ""  # where the path names it
    shape: Shape | None = None  # where the path decides it

    def shape_for(self, stream: bool) -> Shape:
        return self.shape or ("sse" if stream else "whole")


@dataclass(frozen=True, slots=True)
class Counting:
    """A dialect's token-count route."""

    key: str  # of the count in the answer
    body: Callable[[Json, str], Json]  # from a generation request and the model
    rest: Mapping[str, str] = field(default_factory=dict)  # what else the answer holds


@dataclass(frozen=True, slots=True)
class Continuing:
    """What a dialect offers if its requests may name an earlier reply instead of repeating the conversation."""

    reply_id: Callable[[str], str]  # of a reply that we wrote, from its seed
    not_found: Callable[[str], Failure]  # from the id that was named


@dataclass(frozen=True, slots=True)
class DialectHints:
    """What may tell the dialect of a request whose route several dialects share, such as /v1/models."""

    path: str  # from the version segment on
    headers: Mapping[str, str]
    keys: Mapping[str, str]  # by the header or parameter that carried each


class DialectMatch(IntEnum):
    """The strongest sign that a request is in some dialect."""

    NONE = auto()
    DEFAULT = auto()
    PATH = auto()
    KEY = auto()
    OWN_HEADER = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class Dialect:
    """All that the rest of the program knows of one wire format."""

    name: str
    vendor: str  # dialects of one vendor share their other routes
    telemetry_provider: str  # as OpenTelemetry's conventions name it
    telemetry_operation: str = "chat"

    # As the client's dialect.
    route: Callable[[str, Mapping[str, str]], Route | None]  # from a POST's path and query
    match: Callable[[DialectHints], DialectMatch]
    models_path: re.Pattern[str] = re.compile(r"/models(?:/(.+))?")  # after the version; its group names one model
    decode: Callable[[Json, Route, Notes], Request]
    history_field: str
    transcript: type[Transcript]  # what `decode` reads that field's items with
    declared: Callable[[Json], Declared]  # the same request's tools and settings, in the client's own words
    writer: type[Writer]
    error: Callable[[Failure], tuple[int, Json]]
    model_entry: Callable[[str], Json]
    model_page: Callable[[list[Json]], Json]  # a listing of such entries
    window_fields: tuple[str, str]  # of a model's entry: its context window and its output cap
    overflow_mark: bytes  # what its agents look for to know that the context is full
    overflow_in_stream: bool = False  # they look for it in a stream's events, not in an HTTP error
    error_stands_alone: bool = False  # an error in mid-stream is noticed only in a network read of its own
    continuing: Continuing | None = None
    body_secrets: Callable[[Json], list[str]] = lambda doc: []

    # As the upstream's dialect.
    vendor_url: Callable[[Route], str]
    endpoint: Callable[[str, Route], str]  # the path and query, from the base URL's path
    key_header: str
    providers_key_header: Callable[[Profile], str] = lambda profile: profile.key_header  # if it has its own
    headers: Mapping[str, str] = field(default_factory=dict)
    names: NameRule
    # Fitted turns for a model. They may come in lots, each but the first beginning with an assistant's turn.
    encode_turns: Callable[[list[Message], str, Profile, Notes], list[Json]]
    encode: Callable[[Request, list[Json], Profile, Notes], Json]  # a fitted request, around its encoded turns
    reader: type[Reader]
    built_in: BuiltInTools
    knobs: Mapping[str, str]  # the sampling fields that it has: our name, and its own
    knob_holder: Callable[[Json], MutableMapping[str, Any]] = lambda doc: doc  # copies whatever it reaches into
    counting: Counting | None = None
    refusals: Refusals

    # As both. `patch` gets a shallow copy of the client's JSON, and the reasoning state that must not go on.
    model_field: str = "model"  # empty if the path names the model
    patch: Callable[[Json, Profile, Callable[[str], bool], Notes], None]
    # For request steps, on the same copy. Results are numbered from 0, in the order of the history.
    replace_results: Callable[[Json, Mapping[int, str]], None]
    replace_conversation: Callable[[Json, Json], None]  # with another request's system text, history, tools and stops
    # For a variant's edits, on such a copy of a request that has been decoded.
    change_texts: Callable[[Json, TextChange], None]
    add_system: Callable[[Json, str], None]  # to a request that has no system prompt
    drop_tools: Callable[[Json, Container[str]], None]  # by their names in the normalized request

    def is_plain_to_agents(self, failure: Failure, body: bytes) -> bool:
        """Whether an upstream's own error can go to this dialect's agents, which know an overflow by its words."""
        return failure.kind != "overflow" or self.overflow_mark in body


def versioned_tail(path: str) -> str:
    """A path from its last version segment on, or all of it if it has none."""
    starts = [match.start() for match in VERSION_SEGMENT.finditer(path)]
    return path[starts[-1] :] if starts else path


def unversioned(path: str) -> str:
    match = VERSION_SEGMENT.match(path)
    return path[match.end() :] if match else path


def clamp_cap(holder: MutableMapping[str, Any], key: str, profile: Profile, notes: Notes) -> None:
    """Lower the output cap in a client's own JSON to the profile's limit."""
    cap, limit = holder.get(key), profile.max_output_tokens
    if limit and type(cap) is int and cap > limit:
        holder[key] = limit
        notes.add("clamped", f"output cap from {cap} to {limit}")
