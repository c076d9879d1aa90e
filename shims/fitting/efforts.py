"""Reasoning efforts. Models take different ones, and a request gets the nearest that its model takes."""

from collections.abc import Sequence

from shims.model import Json, Thinking
from shims.notes import Notes
from shims.profile import Profile

OFF = "none"
SCALE = (OFF, "minimal", "low", "medium", "high", "xhigh", "max")
USUAL = (OFF, "low", "medium", "high")


def asked_effort(thinking: Thinking) -> str:
    """The effort, or the one that a budget amounts to. Empty if the client left it to the model."""
    return thinking.effort or thinking.level


def nearest(asked: str, accepted: Sequence[str], notes: Notes) -> str:
    """The higher wins a tie, and reasoning that was asked for is never turned off. Empty if none will do."""
    if not asked or asked in accepted:
        return asked
    if asked not in SCALE:
        return asked  # a word that we do not know may be one that the upstream does
    wanted = SCALE.index(asked)
    ranks = [rank for rank, effort in enumerate(SCALE) if effort in accepted and effort != OFF]
    if not ranks:
        notes.add("dropped", f"reasoning effort {asked}, which this model refuses")
        return ""
    chosen = SCALE[min(ranks, key=lambda rank: (abs(rank - wanted), -rank))]
    notes.add("clamped", f"reasoning effort from {asked} to {chosen}")
    return chosen


def clamp_effort(holder: Json, key: str, profile: Profile, notes: Notes) -> None:
    """Move the effort in a client's own JSON to one that the model is known to take."""
    asked = holder.get(key)
    if not profile.efforts or not isinstance(asked, str):
        return
    holder[key] = nearest(asked, profile.efforts, notes)
    if not holder[key]:
        del holder[key]


def clamp_effort_under(doc: Json, key: str, profile: Profile, notes: Notes) -> None:
    """Clamp the `effort` inside the object at `key`, which is copied first."""
    if profile.efforts and isinstance(doc.get(key), dict):
        doc[key] = dict(doc[key])
        clamp_effort(doc[key], "effort", profile, notes)
