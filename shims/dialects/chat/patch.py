"""The few changes to a chat request that goes to a chat upstream."""

from collections.abc import Callable

from shims import fields
from shims.dialect import clamp_cap
from shims.dialects.chat.caching import with_cache_marks
from shims.dialects.chat.reasoning import DETAILS, required_effort, sealed_details, signature_in, signed
from shims.fitting import efforts
from shims.model import Json
from shims.notes import Notes
from shims.profile import Profile

_PLAIN_FIELDS = {"role", "content", "tool_calls"}
_TEXT_FIELDS = ("reasoning", "reasoning_content")


def patch(doc: Json, profile: Profile, foreign: Callable[[str], bool], notes: Notes) -> None:
    options = fields.obj(doc, "stream_options")
    if doc.get("stream") and not options.get("include_usage") and "stream_options" not in profile.refused:
        doc["stream_options"] = {**options, "include_usage": True}
        notes.add("added", "stream_options.include_usage, to record the token counts")
    if "max_tokens" in doc and profile.cap_field not in doc:
        doc[profile.cap_field] = doc.pop("max_tokens")
        notes.add("renamed", f"max_tokens to {profile.cap_field}")
    for key in ("max_tokens", "max_completion_tokens"):
        clamp_cap(doc, key, profile, notes)
    _patch_effort(doc, profile, notes)
    is_demanding = profile.reasoning_required or profile.signed_calls
    messages = []
    for message in fields.objects(doc, "messages"):
        if message.get("role") == "assistant" and (is_demanding or _has_state(message)):
            message = dict(message)
            _place_reasoning(message, profile, notes)
            _patch_seals(message, profile, foreign, notes)
        messages.append(message)
    if "cache_control" not in doc:
        messages = with_cache_marks(messages, fields.string(doc, "model"), profile, notes)
    doc["messages"] = messages


def _has_state(message: Json) -> bool:
    """Whether a turn holds reasoning or a signature. Most hold neither, and need no closer look."""
    if not message.keys() <= _PLAIN_FIELDS:
        return True
    return any("extra_content" in call for call in fields.objects(message, "tool_calls"))


def _patch_effort(doc: Json, profile: Profile, notes: Notes) -> None:
    asked = fields.string(doc, "reasoning_effort")
    if required := required_effort(asked, bool(doc.get("tools")), profile, notes):
        doc["reasoning_effort"] = required
    else:
        efforts.clamp_effort(doc, "reasoning_effort", profile, notes)


def _place_reasoning(message: Json, profile: Profile, notes: Notes) -> None:
    wanted = profile.reasoning_field
    for form in _TEXT_FIELDS:
        if form in message and wanted not in ("echo", form):
            text = message.pop(form)
            if wanted in _TEXT_FIELDS:
                message.setdefault(wanted, text)
                notes.add("renamed", f"{form} to {wanted} in earlier turns")
            else:
                notes.add("dropped", f"{form} in earlier turns")
    is_blank = not message.get(wanted) and message.get(wanted) != profile.blank_reasoning
    if profile.reasoning_required and wanted in _TEXT_FIELDS and is_blank:
        message[wanted] = profile.blank_reasoning
        notes.add("added", f"an empty {wanted} in earlier turns that have none")


def _patch_seals(message: Json, profile: Profile, foreign: Callable[[str], bool], notes: Notes) -> None:
    calls = fields.objects(message, "tool_calls")
    seals = [signature_in(call) for call in calls]
    if message.get(DETAILS):
        seals.append(sealed_details(fields.objects(message, DETAILS)).seal)
    if any(seal and foreign(seal.data) for seal in seals):
        notes.add("dropped", "reasoning state that this upstream did not issue")
        message.pop(DETAILS, None)
        if calls:
            calls = [{key: value for key, value in call.items() if key != "extra_content"} for call in calls]
            message["tool_calls"] = calls
    if calls and profile.signed_calls:
        message["tool_calls"] = signed(calls, notes)
