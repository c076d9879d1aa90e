"""Why a request matches no recorded call."""

from collections.abc import Container, Sequence

from proxy.replay.keys import Story
from proxy.replay.recording import RecordedCall, Recording

_BEFORE_DIFFERENCE = 30
_EXCERPT = 120


def explain_miss(recording: Recording, story: Story, played: Container[RecordedCall]) -> str:
    near = list(recording.along(story))
    if same := [call for call in near if recording.story(call) == story]:
        return f"this request matches recorded call {same[-1].number}, which has already been replayed"
    nearest = max(near, key=lambda call: (_closeness(recording.story(call), story), call not in played))
    difference = _first_difference(recording.story(nearest), story)
    return f"no recorded call matches this request. The nearest is call {nearest.number}: {difference}"


def _closeness(recorded: Story, present: Story) -> tuple[int, int, int]:
    """Larger is nearer: the entries that two stories share, then their lengths, then how far the next entry agrees."""
    shared = _shared(recorded, present)
    return shared, -abs(len(recorded) - len(present)), _shared(_text(recorded, shared), _text(present, shared))


def _first_difference(recorded: Story, present: Story) -> str:
    position = _shared(recorded, present)
    if position == len(recorded) and present[position].speaker == "model":
        if position + 1 == len(present):
            return "nothing was recorded after its reply, but now the agent goes on"
        return f"nothing was recorded after its reply, but now {_quoted(present, position + 1, 0)}"
    differs_at = _shared(_text(recorded, position), _text(present, position))
    start = max(differs_at - _BEFORE_DIFFERENCE, 0)
    where = f"at step {position}, " if position else ""
    return f"{where}recorded {_quoted(recorded, position, start)}, but now {_quoted(present, position, start)}"


def _quoted(story: Story, position: int, start: int) -> str:
    if position >= len(story):
        return "nothing more"
    speaker, text = story[position]
    excerpt = text[start : start + _EXCERPT]
    if start:
        excerpt = f"…{excerpt}"
    if len(text) > start + _EXCERPT:
        excerpt = f"{excerpt}…"
    return f"{speaker}: {excerpt!r}"


def _text(story: Story, position: int) -> str:
    return story[position].text if position < len(story) else ""


def _shared(one: Sequence[object], other: Sequence[object]) -> int:
    """The length of the common start."""
    length = min(len(one), len(other))
    if one[:length] == other[:length]:
        return length
    return next(position for position in range(length) if one[position] != other[position])
