"""What a run of a study left behind, for the terminal."""

from collections.abc import Iterator

from proxy.base.records import Evidence
from proxy.reports.rendering.shapes import Line


def evidence_parts(evidence: Evidence) -> list[tuple[str, str]]:
    """Each part that is not empty, with its heading."""
    parts = {
        "The check's output": evidence.check_output,
        "The agent's output": evidence.output,
        "Changes to the folder": evidence.diff,
    }
    return [(heading, text.rstrip()) for heading, text in parts.items() if text.strip()]


def evidence_lines(evidence: Evidence) -> Iterator[Line]:
    for heading, text in evidence_parts(evidence):
        yield "", ""
        yield "bold", heading
        yield from (("", f"  {line}") for line in text.split("\n"))
