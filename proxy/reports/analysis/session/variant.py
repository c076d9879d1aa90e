"""The variant that a session ran with, and which of its edits were made."""

from dataclasses import dataclass

from proxy.reports.analysis.timeline import Timeline
from shims.request.edits.edits import matched


@dataclass
class VariantUse:
    name: str
    digest: str
    text: str  # of its file, without credentials
    matched: list[str]  # the labels of the edits that changed a request
    unmatched: list[str]


def variant_use(timeline: Timeline) -> VariantUse | None:
    variant = timeline.session.variant
    if variant is None:
        return None
    made = matched(variant.edits, (note for step in timeline.steps for note in step.detail.notes))
    unmatched = [label for label in variant.edits if label not in made]
    return VariantUse(variant.name, variant.digest, variant.text, made, unmatched)
