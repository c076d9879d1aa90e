"""The few changes to a Responses request that goes to a Responses upstream."""

from collections.abc import Callable

from shims import fields
from shims.dialect import clamp_cap
from shims.dialects.responses.decode import readable_payload, reasoning_seal
from shims.fitting import efforts
from shims.ids import seed_in
from shims.model import Json
from shims.notes import Notes
from shims.profile import Profile


def patch(doc: Json, profile: Profile, foreign: Callable[[str], bool], notes: Notes) -> None:
    clamp_cap(doc, "max_output_tokens", profile, notes)
    efforts.clamp_effort_under(doc, "reasoning", profile, notes)
    if not isinstance(doc.get("input"), list):
        return
    items = []
    for item in fields.objects(doc, "input"):
        if item.get("type") == "reasoning" and (seal := reasoning_seal(item)) and foreign(seal.data or seal.id):
            notes.add("dropped", "reasoning state that this upstream did not issue")
        elif not profile.agent_messages and (message := _as_user_message(item)):
            notes.add("repaired", "a message from another agent is sent as the user's, which every server reads")
            items.append(message)
        elif seed_in(fields.json_text(item, "id")):
            notes.add("dropped", "item ids that this upstream did not issue")
            items.append({key: value for key, value in item.items() if key != "id"})
        else:
            items.append(item)
    doc["input"] = items


def _as_user_message(item: Json) -> Json | None:
    """Codex hands a subagent its task in a block that most servers skip in silence."""
    if item.get("type") != "agent_message":
        return None
    blocks = fields.blocks(item, "content", "input_text")
    payloads = [readable_payload(block) for block in blocks]
    if not any(payloads):
        return None
    content = [{"type": "input_text", "text": text} if text else b for b, text in zip(blocks, payloads, strict=True)]
    return {"type": "message", "role": "user", "content": content}
