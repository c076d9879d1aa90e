"""The few changes to a Messages request that goes to a Messages upstream."""

from collections.abc import Callable

from shims import fields
from shims.dialect import clamp_cap
from shims.dialects.messages.decode import reasoning_of
from shims.fitting import efforts
from shims.model import Json
from shims.notes import Notes
from shims.profile import Profile


def patch(doc: Json, profile: Profile, foreign: Callable[[str], bool], notes: Notes) -> None:
    clamp_cap(doc, "max_tokens", profile, notes)
    efforts.clamp_effort_under(doc, "output_config", profile, notes)
    thinking = fields.obj(doc, "thinking")
    cap = profile.max_output_tokens
    if cap and (fields.integer(thinking, "budget_tokens") or 0) >= cap:
        doc["thinking"] = {**thinking, "budget_tokens": cap - 1}
        notes.add("clamped", f"thinking budget to {cap - 1}")

    def welcome(block: Json) -> bool:
        if block.get("type") not in ("thinking", "redacted_thinking"):
            return True
        seal = reasoning_of(block).seal
        if seal is None:
            return not profile.signature_required
        return not foreign(seal.data)

    messages = []
    for message in fields.objects(doc, "messages"):
        blocks = fields.blocks(message, "content")
        kept = list(filter(welcome, blocks))
        if len(kept) == len(blocks):
            messages.append(message)
            continue
        notes.add("dropped", "reasoning state that this upstream did not issue")
        if kept:
            messages.append({**message, "content": kept})
    doc["messages"] = messages
