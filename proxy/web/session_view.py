"""What the page of a session shows, in the viewer and in an exported file alike."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode

from proxy.base.errors import DamagedBody
from proxy.base.settings import Settings
from proxy.reports.analysis.call.declared import read_declared
from proxy.reports.analysis.prompts.text import PromptText, prompt_text
from proxy.reports.analysis.session.report import CallEntry, SessionReport, session_report
from proxy.reports.analysis.timeline import Step, Timeline
from proxy.reports.analysis.timeline.contents import Preamble
from proxy.store.archive import Archive
from shims import fields
from shims.jsonio import dumps

CALLS_PER_PAGE = 50

_MOST_PAGES_AT_ONCE = 4

Nested = list[tuple[int, CallEntry]]  # calls with their depths, in reading order


@dataclass
class ShownPrompt:
    """A system prompt, at the first call to send it."""

    text: PromptText
    tool_count: int
    same_tools_as: int | None  # the call that shows them: an agent with a clock in its prompt has one for every call


@dataclass
class SessionView:
    report: SessionReport
    pages: list[Nested]
    shown_pages: range
    prompts: dict[int, ShownPrompt]  # by call number

    @cached_property
    def shown(self) -> Nested:
        return [call for page in self.shown_pages for call in self.pages[page]]

    @property
    def reaches_end(self) -> bool:
        return self.shown_pages.stop == len(self.pages)

    @cached_property
    def numbers(self) -> set[int]:
        return {entry.number for _, entry in self.shown}

    def link(self, number: int) -> str:
        return f"#call-{number}" if number in self.numbers else f"{self.page_link(number)}#call-{number}"

    def page_link(self, number: int) -> str:
        """The link to the page that holds a call, at the same prices."""
        return f"?{urlencode(fields.present(call=number, price_as=self.report.priced_as))}"


def whole_view(archive: Archive, timeline: Timeline, settings: Settings) -> SessionView:
    report = session_report(timeline, settings)
    return _view(archive, timeline, report, [report.nested()], range(1))


def page_view(archive: Archive, timeline: Timeline, report: SessionReport, call: int, *, onward: bool) -> SessionView:
    """The page that holds a call. With `onward`, the later ones too: a page that is being watched grows."""
    nested = report.nested()
    pages = [nested[start : start + CALLS_PER_PAGE] for start in range(0, len(nested), CALLS_PER_PAGE)] or [[]]
    wanted = min(call, len(nested))
    position = next((at for at, (_, entry) in enumerate(nested) if entry.number == wanted), 0)
    first = position // CALLS_PER_PAGE
    if onward:
        return _view(archive, timeline, report, pages, range(max(first, len(pages) - _MOST_PAGES_AT_ONCE), len(pages)))
    return _view(archive, timeline, report, pages, range(first, first + 1))


def _view(
    archive: Archive, timeline: Timeline, report: SessionReport, pages: list[Nested], shown: range
) -> SessionView:
    view = SessionView(report, pages, shown, {})
    first_senders: dict[Preamble, Step] = {}
    for step in timeline.steps:
        if step.preamble.system or step.preamble.tools:
            first_senders.setdefault(step.preamble, step)
    tools_shown_at: dict[bytes, int] = {}
    for preamble, step in first_senders.items():
        tools_at = tools_shown_at.setdefault(dumps(preamble.tools), step.number)
        if step.number in view.numbers:
            view.prompts[step.number] = _shown_prompt(archive, step, tools_at)
    return view


def _shown_prompt(archive: Archive, step: Step, tools_at: int) -> ShownPrompt:
    system, count = step.preamble.system, len(step.preamble.tools)
    if count and tools_at != step.number:
        return ShownPrompt(prompt_text(system, [], []), count, tools_at)
    tools = []
    with suppress(DamagedBody):  # a finding names it
        tools = read_declared(archive, step.call).tools
    return ShownPrompt(prompt_text(system, [], tools), count, None)
