"""The few changes to a Gemini request that goes to a Gemini upstream."""

from collections.abc import Callable

from shims import fields
from shims.dialect import clamp_cap
from shims.dialects.gemini.spelling import PLACEHOLDER_SIGNATURE, camel
from shims.model import Json
from shims.notes import Notes
from shims.profile import Profile

_SIGNATURE_KEYS = ("thoughtSignature", "thought_signature")


def generation_config(doc: Json) -> Json:
    """The request's own copy of its config, in one spelling, since Google refuses a field that is set twice."""
    key = "generation_config" if "generation_config" in doc else "generationConfig"
    config = doc[key] = dict(camel(fields.obj(doc, key)))
    return config


def patch(doc: Json, profile: Profile, foreign: Callable[[str], bool], notes: Notes) -> None:
    if profile.max_output_tokens and ("generationConfig" in doc or "generation_config" in doc):
        clamp_cap(generation_config(doc), "maxOutputTokens", profile, notes)

    def resigned(part: Json) -> Json:
        for key in _SIGNATURE_KEYS:
            if key in part and foreign(fields.string(part, key)):
                notes.add("dropped", "reasoning state that this upstream did not issue")
                return {**part, key: PLACEHOLDER_SIGNATURE}
        return part

    contents = fields.objects(doc, "contents")
    for position, content in enumerate(contents):
        parts = fields.objects(content, "parts")
        if (kept := [resigned(part) for part in parts]) != parts:
            contents = doc["contents"] = [*contents[:position], {**content, "parts": kept}, *contents[position + 1 :]]
