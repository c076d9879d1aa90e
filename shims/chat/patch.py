"""The few changes to a chat request that goes to a chat upstream."""

from collections.abc import Callable

from shims import fields
from shims.chat.reasoning import DETAILS, sealed_details, signature_in, signed
from shims.dialect import clamp_cap
from shims.model import Json
from shims.notes import Notes
from shims.profile import Profile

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
    doc["messages"] = [
        _assistant(message, profile, foreign, notes) if message.get("role") == "assistant" else message
        for message in fields.objects(doc, "messages")
    ]


def _assistant(message: Json, profile: Profile, foreign: Callable[[str], bool], notes: Notes) -> Json:
    out = dict(message)
    wanted = profile.reasoning_field
    for form in _TEXT_FIELDS:
        if form in out and wanted not in ("echo", form):
            text = out.pop(form)
            if wanted in _TEXT_FIELDS:
                out.setdefault(wanted, text)
                notes.add("renamed", f"{form} to {wanted} in earlier turns")
            else:
                notes.add("dropped", f"{form} in earlier turns")
    calls = fields.objects(out, "tool_calls")
    if profile.reasoning_required and wanted in _TEXT_FIELDS and wanted not in out:
        out[wanted] = ""
        notes.add("added", f"an empty {wanted} in earlier turns that have none")

    def is_foreign(call: Json) -> bool:
        return (seal := signature_in(call)) is not None and foreign(seal.data)

    details = sealed_details(fields.objects(out, DETAILS)).seal if out.get(DETAILS) else None
    if (details and foreign(details.data)) or any(map(is_foreign, calls)):
        notes.add("dropped", "reasoning state that this upstream did not issue")
        out.pop(DETAILS, None)
        if calls:
            calls = out["tool_calls"] = [{k: v for k, v in call.items() if k != "extra_content"} for call in calls]
    if calls and profile.signed_calls:
        out["tool_calls"] = signed(calls, notes)
    return out
