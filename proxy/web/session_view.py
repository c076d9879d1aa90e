"""What the page of a session shows, in the viewer and in an exported file alike."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from proxy.analysis.session.report import CallEntry, SessionReport, session_report
from proxy.analysis.timeline import Timeline
from proxy.analysis.timeline.contents import Preamble
from proxy.settings import Settings

_MOST_PREAMBLES = 12  # an agent with a clock in its prompt has one for every call


@dataclass
class SessionView:
    report: SessionReport
    pages: list[list[tuple[int, CallEntry]]]  # calls with their depths, in reading order
    page: int
    preambles: dict[int, Preamble]  # by the first call to send each

    @cached_property
    def _shown(self) -> set[int]:
        return {entry.number for _, entry in self.pages[self.page]}

    def link(self, number: int) -> str:
        return f"#call-{number}" if number in self._shown else f"?call={number}#call-{number}"


def session_view(timeline: Timeline, settings: Settings, *, around: int = 1, page_size: int = 2**31) -> SessionView:
    """The page that holds call number `around`."""
    report = session_report(timeline, settings)
    nested = report.nested()
    pages = [nested[start : start + page_size] for start in range(0, len(nested), page_size)] or [[]]
    position = next((at for at, (_, entry) in enumerate(nested) if entry.number == around), 0)
    first: dict[Preamble, int] = {}
    for step in timeline.steps:
        if step.preamble.system or step.preamble.tools:
            first.setdefault(step.preamble, step.number)
    preambles = {number: preamble for preamble, number in islice(first.items(), _MOST_PREAMBLES)}
    return SessionView(report, pages, position // page_size, preambles)
