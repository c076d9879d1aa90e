"""A session's report as lines for a terminal, each with its style."""

from collections.abc import Iterator

from proxy.base.records import Evidence
from proxy.base.terminal import WHOLE_LINE, one_line
from proxy.base.wording import agent_name, counted, duration, local_time, number, percent, purpose_name, some_of
from proxy.reports.analysis.session.added_text import AddedText, Attachment
from proxy.reports.analysis.session.breakdown import LABELS, Breakdown
from proxy.reports.analysis.session.findings import Finding
from proxy.reports.analysis.session.report import CallEntry, SessionReport, ToolRun
from proxy.reports.analysis.session.summary import Summary
from proxy.reports.analysis.session.variant import VariantUse
from proxy.reports.rendering import costs, phrases
from proxy.reports.rendering.evidence import evidence_lines
from proxy.reports.rendering.shapes import Line

_RESULT_LINES = 4
_TEXT_LINES = 40
_EVIDENCE_LINES = 20
_LINE_WIDTH = 200
_TOP_TOOLS = 6
_TOP_SOURCES = 8
_BAR_WIDTH = 24


def session_lines(report: SessionReport, *, full: bool) -> Iterator[Line]:
    yield "bold", _title(report.summary)
    for depth, entries in phrases.with_counts_together(report.nested()):
        for style, line in _entries_lines(entries, full):
            yield style, ("    | " * depth + line).rstrip()
    yield "", ""
    yield from _total_lines(report)
    yield from _token_lines(report.breakdown, full)
    if report.variant:
        yield from _variant_lines(report.variant)
    if report.findings:
        yield "bold", "\nFindings"
        yield from (("yellow", f"  {finding_line(finding)}") for finding in report.findings)
    if report.evidence:
        yield from evidence_lines(report.evidence if full else _shortened(report.evidence))


def finding_line(finding: Finding) -> str:
    noun = "call" if len(finding.calls) == 1 else "calls"
    facts = f"{noun} {some_of(finding.calls)}"
    if finding.tokens:
        facts += f"; about {counted(finding.tokens, 'token')}"
    line = f"{one_line(finding.text, 600)} ({facts})"
    return f"{line}. {finding.cure}" if finding.cure else line


def _variant_lines(variant: VariantUse) -> Iterator[Line]:
    yield "bold", f"\nVariant {one_line(variant.name)}"
    yield from _block("", "  ", variant.text.strip(), None)


def _shortened(evidence: Evidence) -> Evidence:
    """The end of an output says how it went, and the start of a diff what was touched."""

    def folded(text: str, *, keep_end: bool) -> str:
        lines = text.rstrip().split("\n")
        if len(lines) <= _EVIDENCE_LINES + 1:
            return text
        rest = f"… {counted(len(lines) - _EVIDENCE_LINES, 'more line')}, which --full shows"
        return "\n".join([rest, *lines[-_EVIDENCE_LINES:]] if keep_end else [*lines[:_EVIDENCE_LINES], rest])

    return Evidence(
        output=folded(evidence.output, keep_end=True),
        check_output=folded(evidence.check_output, keep_end=True),
        diff=folded(evidence.diff, keep_end=False),
    )


def _title(summary: Summary) -> str:
    facts = [agent_name(summary.agent, summary.agent_version), some_of(summary.models), local_time(summary.started_at)]
    facts += [f"{key}={value}" for key, value in summary.tags.items()]
    if summary.variant:
        facts.append(f"variant {summary.variant}")
    if summary.login:
        facts.append(f"login: {summary.login}")
    if summary.parent:
        facts.append(f"{phrases.relation(summary)} {summary.parent}")
    if summary.continues:
        facts.append(f"continues {summary.continues}")
    return one_line(f"{summary.session}: {', '.join(filter(None, facts))}", 600)


def _entries_lines(entries: list[CallEntry], full: bool) -> Iterator[Line]:
    if len(entries) > 1 and not full:
        yield "", ""
        yield "dim", f"[{entries[0].number}-{entries[-1].number}] {counted(len(entries), 'token count')}"
        return
    for entry in entries:
        yield "", ""
        yield from _call_lines(entry, full) if entry.thread or full else _side_call_lines(entry)


def _call_lines(entry: CallEntry, full: bool) -> Iterator[Line]:
    for added in entry.said:
        yield from _added_lines(added, entry, full)
    yield from _heading_lines(entry)
    if full:
        yield from (("dim", f"    {one_line(note, WHOLE_LINE)}") for note in entry.notes)
    if entry.reasoning:
        yield from _block("dim", "    thinking: ", entry.reasoning if full else one_line(entry.reasoning, 120), None)
    if entry.text or entry.media:
        yield from _block("", "    ", _with_media(entry.text, entry.media), None if full else _TEXT_LINES)
    if entry.outcome != "ok":
        yield _ending(entry, full)
    elif entry.kind != "generate":
        yield "dim", f"    {entry.headline}"
    for tool in entry.tools:
        yield from _tool_lines(tool, full)
    if entry.tool_ms is not None:
        yield "dim", f"    tools took {duration(entry.tool_ms)}"


def _side_call_lines(entry: CallEntry) -> Iterator[Line]:
    yield from _heading_lines(entry)
    yield ("dim", f"    {entry.headline}") if entry.outcome == "ok" else _ending(entry, full=False)
    for tool in entry.tools:
        if tool.run_by_provider:  # agents make their web searches in side calls
            yield from _tool_lines(tool, full=False)


def _heading_lines(entry: CallEntry) -> Iterator[Line]:
    facts = ["model list" if entry.kind == "models" else purpose_name(entry.purpose), entry.model or ""]
    if entry.input_tokens is not None:
        cached = f" ({entry.cached_tokens:,} cached)" if entry.cached_tokens else ""
        facts.append(f"{entry.input_tokens:,} in{cached}, {number(entry.output_tokens)} out")
    facts.append(duration(entry.total_ms))
    if entry.source in ("replay", "offline"):
        facts.append(entry.source)
    yield "dim", one_line(f"[{entry.number}] {', '.join(filter(None, facts))}")
    yield from (("yellow", f"    {one_line(remark)}") for remark in phrases.call_remarks(entry))
    yield from (("yellow", f"    drift: {one_line(drift['what'])}") for drift in entry.drift)


def _ending(entry: CallEntry, full: bool) -> Line:
    """Why a call has no answer."""
    if not entry.failed:
        return "yellow", f"    {entry.headline}"
    if full and entry.failure:
        return "red", f"    ! {entry.error_status}: {one_line(entry.failure, 2000)}"
    return "red", f"    ! {entry.headline}"


def _added_lines(added: AddedText, entry: CallEntry, full: bool) -> Iterator[Line]:
    text = _with_media(added.text, added.media)
    if added.by == "user":
        lead = "task: " if entry.under else "user: "
        yield from _block("bold green", lead, text, None if full else _TEXT_LINES)
        return
    if not full:
        text = f"{phrases.gist(added, 70) or one_line(text)} ({counted(len(text), 'character')})"
    yield from _block("dim", f"{phrases.AUTHORS[added.by]}: ", text, None)


def _tool_lines(tool: ToolRun, full: bool) -> Iterator[Line]:
    asked = f"{tool.name} {tool.arguments}" if full else tool.action
    if tool.run_by_provider:
        asked += " (run by the provider)"
    yield from _block("cyan", "    > ", asked, None)
    if tool.result is None:
        return
    result = _with_media(tool.result, tool.media) or "(nothing)"
    style, lead = "dim", "      "
    if tool.is_error:
        style, lead = "red", f"      {phrases.tool_failure(tool)}: "
    if full:
        yield from _block(style, lead, result, None)
    else:
        yield from _block(style, lead, result, _RESULT_LINES, _LINE_WIDTH)


def _with_media(text: str, media: list[Attachment]) -> str:
    return "\n".join(filter(None, [text.strip("\n"), *(f"[{each.mime or 'file'}]" for each in media)]))


def _block(style: str, lead: str, text: str, most_lines: int | None, width: int | None = None) -> Iterator[Line]:
    lines = text.replace("\r\n", "\n").split("\n")
    if most_lines and len(lines) > most_lines + 1:  # saying "1 more line" saves nothing
        lines = [*lines[:most_lines], f"… {counted(len(lines) - most_lines, 'more line')}"]
    for line in lines:
        too_wide = width and len(line) > width
        yield style, lead + (f"{line[:width]}…" if too_wide else line)
        lead = " " * len(lead)


def _total_lines(report: SessionReport) -> Iterator[Line]:
    summary, unseen = report.summary, report.unseen
    facts = [_model_calls(summary), counted(summary.tool_calls, "tool call")]
    for count, noun in ((summary.subagents, "subagent"), (summary.repairs, "repair"), (summary.trims, "trimmed call")):
        if count:
            facts.append(counted(count, noun))
    facts += [_tokens(summary), duration(summary.total_ms), _cost(report)]
    yield "bold", one_line(", ".join(facts))
    yield from (("yellow", remark) for remark in phrases.session_remarks(summary))
    if summary.exit_code is not None:
        check = {None: "", True: "; the check passed", False: "; the check FAILED"}[summary.check_passed]
        if summary.verdict:
            check = f"; the study's verdict: {phrases.VERDICTS.get(summary.verdict, summary.verdict)}"
        ended = "timed out" if summary.timed_out else f"exited with {summary.exit_code}"
        yield "", f"The command {ended} after {duration(summary.wall_ms)}{check}."
    if unseen.calls:
        share = "" if unseen.share is None else f", {percent(unseen.share)} of the tokens"
        yield "", f"The user never saw {counted(unseen.calls, 'call')} (side calls and subagents){share}."


def _model_calls(summary: Summary) -> str:
    unanswered = {"failed": summary.failed_calls, "cancelled": summary.cancelled_calls}
    of_which = ", ".join(f"{count} {how}" for how, count in unanswered.items() if count)
    calls = counted(summary.model_calls, "model call")
    return f"{calls} ({of_which})" if of_which else calls


def _tokens(summary: Summary) -> str:
    if summary.total_tokens is None:
        return "no usage reported"
    cached = f" ({percent(summary.cache_hit_rate)} cached)" if summary.cache_hit_rate else ""
    at_least = "at least " if summary.incomplete_calls else ""
    return f"{at_least}{number(summary.input_tokens)} in{cached}, {number(summary.output_tokens)} out"


def _cost(report: SessionReport) -> str:
    if report.pricing.dollars is None:
        return "cost unknown"
    priced_as = f" if priced as {report.priced_as}" if report.priced_as else ""
    return costs.explained(report.pricing) + priced_as


def _token_lines(tokens: Breakdown, full: bool) -> Iterator[Line]:
    if not tokens.total:
        return
    yield "bold", f"\nWhere input tokens went ({phrases.basis(tokens)})"
    details = {
        "tools": _schema_details(tokens, full),
        "results": [_largest_tools({tool.name: tool.result_tokens for tool in tokens.tools}, full)],
    }
    for category, count in tokens.categories.items():
        share = count / tokens.total
        bar = "#" * round(share * _BAR_WIDTH)
        yield "", f"  {LABELS[category]:<18}{count:>12,} {percent(share):>4} {bar}".rstrip()
        yield from (("dim", f"      {one_line(line, 5000)}") for line in details.get(category, ()) if line)
    for heading, sizes in phrases.named_sources(tokens).items():
        yield from _source_lines(heading, sizes, tokens.total, full)


def _source_lines(heading: str, sizes: dict[str, int], total: int, full: bool) -> Iterator[Line]:
    yield "bold", f"\n{heading}"
    shown = list(sizes) if full else list(sizes)[:_TOP_SOURCES]
    for name in shown:
        yield "", f"  {sizes[name]:>12,} {percent(sizes[name] / total):>4}  {one_line(name, 600)}"
    if rest := list(sizes.values())[len(shown) :]:
        yield "dim", f"  {sum(rest):>12,} {percent(sum(rest) / total):>4}  {len(rest)} more, which --full shows"


def _schema_details(tokens: Breakdown, full: bool) -> list[str]:
    lines = [_largest_tools({tool.name: tool.schema_tokens for tool in tokens.tools}, full)]
    lines += [f"MCP server {name}: {size:,}" for name, size in tokens.mcp_servers.items()]
    if tokens.never_called:
        lines.append(f"{counted(len(tokens.never_called), 'tool')} never called: {tokens.never_called_tokens:,}")
    return lines


def _largest_tools(by_tool: dict[str, int], full: bool) -> str:
    ranked = sorted(((size, name) for name, size in by_tool.items() if size), reverse=True)
    return some_of([f"{name} {size:,}" for size, name in ranked], len(ranked) if full else _TOP_TOOLS)
