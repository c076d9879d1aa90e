"""Which tools, servers, files and skills took most input tokens, over many sessions."""

from collections import Counter, defaultdict
from typing import Literal, get_args

from proxy.base.records import Session
from proxy.reports.analysis.kept import kept
from proxy.reports.analysis.session.breakdown import breakdown
from proxy.reports.analysis.timeline import Step, read_timeline
from proxy.reports.analysis.usage.ledger import Slot, SlotFilter
from proxy.reports.analysis.usage.report import UsageReport
from proxy.store.spending import SPENDING_SOURCES

Kind = Literal["tools", "servers", "files", "skills"]

_Parts = dict[Kind, dict[str, int]]


def largest_parts(report: UsageReport) -> dict[Kind, Counter[str]]:
    """Estimated tokens by name, in the calls that the report covers."""

    def derive(session: Session) -> list[tuple[Slot, _Parts]]:
        alike: defaultdict[Slot, list[Step]] = defaultdict(list)
        for step in read_timeline(report.archive, session).model_steps:
            if step.call.source in SPENDING_SOURCES:
                alike[Slot.of(step.call, session)].append(step)
        return [(slot, _parts(steps)) for slot, steps in alike.items()]

    wanted = SlotFilter(report.selection)
    totals: dict[Kind, Counter[str]] = {kind: Counter() for kind in get_args(Kind)}
    by_session = kept(report.archive, report.sessions, report.settings, "parts", list[tuple[Slot, _Parts]], derive)
    for slots in by_session.values():
        for slot, parts in slots:
            if wanted.takes(slot):
                for kind, tokens in parts.items():
                    totals[kind].update(tokens)
    return {kind: +tokens for kind, tokens in totals.items()}


def _parts(steps: list[Step]) -> _Parts:
    """A tool counts with its results, and so does a server with those of its tools."""
    found = breakdown(steps)
    servers = Counter(found.mcp_servers)
    for tool in found.tools:
        if tool.mcp_server:
            servers[tool.mcp_server] += tool.result_tokens
    return {
        "tools": {tool.name: tool.schema_tokens + tool.result_tokens for tool in found.tools},
        "servers": dict(servers),
        "files": found.context_files,
        "skills": found.skills,
    }
