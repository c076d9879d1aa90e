"""Forced decoding: the sampling values that the upstream gets, whatever the client asked for."""

from proxy.settings import Settings
from shims.dialect import Dialect
from shims.model import Json, Sampling
from shims.notes import Notes
from shims.profile import Profile

_COMPETING = ("top_k", "min_p", "typical_p", "top_a")  # other ways to narrow the choice of token


def forced_values(settings: Settings) -> Sampling:
    if settings.decoding == "off":
        return {}
    values = {"temperature": settings.temperature, "top_p": settings.top_p, "seed": settings.seed}
    return {name: int(value) if value == int(value) else value for name, value in values.items()}


def apply(doc: Json, asked: Sampling, forced: Sampling, dialect: Dialect, profile: Profile, notes: Notes) -> Sampling:
    """Write the sampling fields into the upstream's JSON, and return what they are."""
    holder = dialect.knob_holder(doc)
    sent: Sampling = {}
    for name in dict.fromkeys([*asked, *forced, *(_COMPETING if forced else ())]):
        key = dialect.knobs.get(name, name)
        on_wire = holder.pop(key, None) is not None  # true of a tap's own fields, which pass even if unknown to us
        value = forced.get(name, asked.get(name))
        if value is None and not on_wire:
            continue
        if value is None or (forced and name in _COMPETING):
            notes.add("dropped", f"{name}, which competes with forced decoding")
        elif name in profile.refused:
            notes.add("dropped", f"{name}, which this upstream refuses")
        elif name not in dialect.knobs and not on_wire:
            notes.add("dropped", f"{name}, which {dialect.name} does not have")
        else:
            holder[profile.seed_field if name == "seed" else key] = sent[name] = value
            if value != asked.get(name):
                notes.add("forced", f"{name}={value}" + (f" in place of {asked[name]}" if name in asked else ""))
    return sent
