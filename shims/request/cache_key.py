"""`prompt_cache_key`, by which a provider sends the turns of one conversation to the machine that has them cached."""

from shims.dialect import Dialect
from shims.ids import digest
from shims.model import Json
from shims.notes import Notes
from shims.profile import Profile

FIELD = "prompt_cache_key"

_LONGEST = 64  # OpenAI's limit


def apply(doc: Json, theirs: str, conversation: str, dialect: Dialect, profile: Profile, notes: Notes) -> None:
    """Give a translation the client's own cache key, or one for the conversation if the provider wants it."""
    if dialect.vendor != "openai":
        if theirs:
            notes.add("dropped", f"field {FIELD}")
    elif len(theirs) > _LONGEST:
        doc[FIELD] = digest(theirs, _LONGEST)
        notes.add("clamped", f"{FIELD} to a digest of {_LONGEST} characters")
    elif theirs:
        doc[FIELD] = theirs
    elif profile.wants_cache_key and conversation and FIELD not in profile.refused:
        doc[FIELD] = conversation
        notes.add("added", f"{FIELD}, so that the conversation's turns find their cache")
