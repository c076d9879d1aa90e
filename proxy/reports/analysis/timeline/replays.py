"""The scale of a replayed call. Its counts are the recording's, so they say nothing of text that has changed since."""

import math
from collections.abc import Callable

from proxy.reports.analysis.timeline.steps import Step

_SAME_SIZE = 0.002  # a new date or folder is no change worth telling


def scale_as_recorded(steps: list[Step], steps_with: Callable[[str], list[Step]]) -> None:
    """`steps_with` gives the steps of the stored session that has a call, by the call's id."""
    stored: dict[str, Step | None] = {}

    def counted_for(step: Step) -> Step | None:
        """The call whose text the upstream counted. A replay may itself have been replayed."""
        if not (call_id := step.detail.replay_of):
            return step
        if call_id not in stored:
            stored[call_id] = None
            stored.update({other.call.id: other for other in steps_with(call_id)})
        original = stored[call_id]
        return counted_for(original) if original and original.call.id != step.call.id else None

    has_drifted = False
    latest_scale = 1.0
    for step in steps:
        if not (step.detail.replay_of and step.scale and step.call.input_tokens):
            continue
        has_drifted = has_drifted or bool(step.detail.drift) or step.detail.has_other_edits
        original = counted_for(step)
        if original and original.scale:
            latest_scale = original.scale
        elif not has_drifted:
            latest_scale = step.scale
        if not math.isclose(step.scale, latest_scale, rel_tol=_SAME_SIZE):
            step.scale = latest_scale
            step.has_other_text = True
