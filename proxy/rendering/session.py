"""A session's report as lines for a terminal, each with its style."""

from collections.abc import Iterator

from proxy.analysis.session.breakdown import LABELS, Breakdown
from proxy.analysis.session.findings import Finding
from proxy.analysis.session.report import Attachment, CallEntry, Said, SessionReport, ToolRun
from proxy.rendering.shapes import Line
from proxy.terminal import one_line
from proxy.wording import counted, dollars, duration, number, percent, purpose_name, some_of

_RESULT_LINES, _TEXT_LINES, _LINE_WIDTH, _TOP_TOOLS, _BAR = 4, 40, 200, 6, 24
_SPEAKERS = {"injected": "context", "result": "earlier result", "assistant": "earlier reply"}


def session_lines(report: SessionReport, *, full: bool) -> Iterator[Line]:
    summary = report.summary
    agent = " ".join(filter(None, [summary.agent, summary.agent_version]))
    facts = [agent, some_of(summary.models), f"{summary.started_at.astimezone():%Y-%m-%d %H:%M}"]
    facts += [f"{key}={value}" for key, value in summary.tags.items()]
    facts += [f"replay of {summary.parent}"] if summary.parent else []
    yield "bold", one_line(f"{report.session}: {', '.join(filter(None, facts))}", 600)
    for depth, entry in report.nested():
        yield from ((style, ("    | " * depth + line).rstrip()) for style, line in _call_lines(entry, full))
    yield "", ""
    yield from _total_lines(report)
    yield from _token_lines(report.breakdown, full)
    if report.findings:
        yield "bold", "\nFindings"
        yield from (("yellow", f"  {finding_line(finding)}") for finding in report.findings)


def finding_line(finding: Finding) -> str:
    calls = "call" if len(finding.calls) == 1 else "calls"
    return f"{one_line(finding.text, 400)} ({calls} {some_of(finding.calls)}; about {counted(finding.tokens, 'token')})"


def _call_lines(entry: CallEntry, full: bool) -> Iterator[Line]:
    yield "", ""
    aside = not (entry.thread or full)
    for said in () if aside else entry.said:
        yield from _said_lines(said, entry, full)
    facts = [purpose_name(entry.purpose) if entry.kind != "models" else "model list", entry.model or ""]
    if entry.input_tokens is not None:
        cached = f" ({entry.cached_tokens:,} cached)" if entry.cached_tokens else ""
        facts.append(f"{entry.input_tokens:,} in{cached}, {number(entry.output_tokens)} out")
    facts += [duration(entry.total_ms), entry.source if entry.source in ("replay", "offline") else ""]
    facts += [f"stopped: {entry.stop}"] if entry.stop in ("length", "refusal") else []
    yield "dim", one_line(f"[{entry.number}] {', '.join(filter(None, facts))}")
    yield from (("yellow", f"    drift: {one_line(drift['what'])}") for drift in entry.drift)
    if entry.reasoning and not aside:
        yield from _block("dim", "    thinking: ", entry.reasoning if full else one_line(entry.reasoning, 120), None)
    if aside and entry.outcome == "ok":
        yield "dim", f"    {entry.headline}"
    elif entry.text or entry.media:
        yield from _block("", "    ", _with_media(entry.text, entry.media), None if full else _TEXT_LINES)
    if entry.outcome != "ok":
        yield "red", f"    ! {one_line(entry.failure, 2000) if full and entry.failure else entry.headline}"
    for tool in () if aside else entry.tools:
        yield from _tool_lines(tool, full)
    if entry.tool_ms is not None:
        yield "dim", f"    tools took {duration(entry.tool_ms)}"


def _said_lines(said: Said, entry: CallEntry, full: bool) -> Iterator[Line]:
    text = _with_media(said.text, said.media)
    if said.by == "user":
        yield from _block("bold green", "task: " if entry.under else "user: ", text, None if full else _TEXT_LINES)
    else:
        folded = f"{one_line(text, 70)} ({counted(len(text), 'character')})"
        yield from _block("dim", f"{_SPEAKERS.get(said.by, said.by)}: ", text if full else folded, None)


def _tool_lines(tool: ToolRun, full: bool) -> Iterator[Line]:
    yield from _block("cyan", "    > ", f"{tool.name} {tool.arguments}" if full else tool.action, None)
    if tool.result is not None:
        result = _with_media(tool.result, tool.media) or "(nothing)"
        style, lead = ("red", "      error: ") if tool.is_error else ("dim", "      ")
        yield from _block(style, lead, result, None if full else _RESULT_LINES, None if full else _LINE_WIDTH)


def _with_media(text: str, media: list[Attachment]) -> str:
    return "\n".join(filter(None, [text.strip("\n"), *(f"[{each.mime or 'file'}]" for each in media)]))


def _block(style: str, lead: str, text: str, most_lines: int | None, width: int | None = None) -> Iterator[Line]:
    lines = text.replace("\r\n", "\n").split("\n")
    most_lines = None if most_lines == len(lines) - 1 else most_lines  # saying "1 more line" saves nothing
    shown = [line if width is None or len(line) <= width else f"{line[:width]}…" for line in lines[:most_lines]]
    shown += [f"… {counted(len(lines) - len(shown), 'more line')}"] if len(lines) > len(shown) else []
    for position, line in enumerate(shown):
        yield style, (" " * len(lead) if position else lead) + line


def _total_lines(report: SessionReport) -> Iterator[Line]:
    summary, unseen = report.summary, report.unseen
    failed = f" ({summary.failed_calls} failed)" if summary.failed_calls else ""
    cached = f" ({percent(summary.cache_hit_rate)} cached)" if summary.cache_hit_rate else ""
    tokens = f"{number(summary.input_tokens)} in{cached}, {number(summary.output_tokens)} out"
    facts = [
        counted(summary.model_calls, "model call") + failed,
        counted(summary.tool_calls, "tool call"),
        *([counted(summary.subagents, "subagent")] if summary.subagents else []),
        "no usage reported" if summary.total_tokens is None else tokens,
        duration(summary.total_ms),
        "cost unknown" if report.cost is None else dollars(report.cost),
    ]
    yield "bold", one_line(", ".join(facts) + (f" if priced as {report.priced_as}" if report.priced_as else ""))
    if summary.exit_code is not None:
        check = {None: "", True: "; the check passed", False: "; the check FAILED"}[summary.check_passed]
        yield "", f"The command exited with {summary.exit_code} after {duration(summary.wall_ms)}{check}."
    if unseen.calls:
        share = "" if unseen.share is None else f", {percent(unseen.share)} of the tokens"
        yield "", f"The user never saw {counted(unseen.calls, 'call')} (side calls and subagents){share}."


def _token_lines(tokens: Breakdown, full: bool) -> Iterator[Line]:
    if not tokens.total:
        return
    yield "bold", f"\nWhere input tokens went ({tokens.basis})"
    by_tool = {
        "tools": {tool.name: tool.schema_tokens for tool in tokens.tools},
        "results": {tool.name: tool.result_tokens for tool in tokens.tools},
    }
    for category, count in tokens.categories.items():
        share = count / tokens.total
        yield "", f"  {LABELS[category]:<18}{count:>12,} {percent(share):>4} {'#' * round(share * _BAR)}".rstrip()
        parts = sorted(((size, name) for name, size in by_tool.get(category, {}).items() if size), reverse=True)
        details = [some_of([f"{name} {size:,}" for size, name in parts], len(parts) if full else _TOP_TOOLS)]
        if category == "tools":
            details += [f"MCP server {name}: {size:,}" for name, size in tokens.mcp_servers.items()]
            if tokens.never_called:
                details.append(
                    f"{counted(len(tokens.never_called), 'tool')} never called: {tokens.never_called_tokens:,}"
                )
        yield from (("dim", f"      {one_line(line, 5000)}") for line in details if line)
