"""Forced decoding: the sampling values that the upstream gets, whatever the client asked for."""

from shims.dialect import Dialect
from shims.model import Json, Sampling
from shims.notes import Notes
from shims.profile import Profile

_COMPETING = ("top_k", "min_p", "typical_p", "top_a")  # other ways to narrow the choice of token


def apply(doc: Json, asked: Sampling, forced: Sampling, dialect: Dialect, profile: Profile, notes: Notes) -> Sampling:
    """Write the sampling fields into the upstream's JSON, and return what they are."""
    if not (asked or forced):
        return {}
    holder = dialect.knob_holder(doc)
    competing = _COMPETING if forced else ()
    sent: Sampling = {}
    for name in dict.fromkeys([*asked, *forced, *competing]):
        key = dialect.knobs.get(name, name)
        on_wire = holder.pop(key, None) is not None  # true of a tap's own fields, which pass even if unknown to us
        value = forced.get(name, asked.get(name))
        if value is None and not on_wire:
            continue
        if value is None or name in competing:
            notes.add("dropped", f"{name}, which competes with forced decoding")
        elif name in profile.refused:
            notes.add("dropped", f"{name}, which this upstream refuses")
        elif name not in dialect.knobs and not on_wire:
            notes.add("dropped", f"{name}, which {dialect.name} does not have")
        else:
            holder[profile.seed_field if name == "seed" else key] = value
            sent[name] = value
            _note_forcing(name, value, asked, notes)
    return sent


def _note_forcing(name: str, value: float, asked: Sampling, notes: Notes) -> None:
    if name not in asked:
        notes.add("forced", f"{name}={value}")
    elif value != asked[name]:
        notes.add("forced", f"{name}={value} in place of {asked[name]}")
