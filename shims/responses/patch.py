"""The few changes to a Responses request that goes to a Responses upstream."""

from collections.abc import Callable

from shims import fields
from shims.dialect import clamp_cap
from shims.ids import seed_in
from shims.model import Json
from shims.notes import Notes
from shims.profile import Profile
from shims.responses.decode import reasoning_seal


def patch(doc: Json, profile: Profile, foreign: Callable[[str], bool], notes: Notes) -> None:
    clamp_cap(doc, "max_output_tokens", profile, notes)
    if not isinstance(doc.get("input"), list):
        return
    items = []
    for item in fields.objects(doc, "input"):
        if item.get("type") == "reasoning" and (seal := reasoning_seal(item)) and foreign(seal.data or seal.id):
            notes.add("dropped", "reasoning state that this upstream did not issue")
        elif seed_in(fields.json_text(item, "id")):
            notes.add("dropped", "item ids that this upstream did not issue")
            items.append({key: value for key, value in item.items() if key != "id"})
        else:
            items.append(item)
    doc["input"] = items
