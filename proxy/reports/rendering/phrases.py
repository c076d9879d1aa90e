"""What a terminal and a page both say of a session, so that they cannot disagree."""

import re
from collections.abc import Iterator

from proxy.base.asked_again import was_asked_again
from proxy.base.terminal import one_line
from proxy.base.wording import counted, percent, some_of
from proxy.reports.analysis.session.added_text import AddedText, Author
from proxy.reports.analysis.session.breakdown import Breakdown
from proxy.reports.analysis.session.report import CallEntry, ToolRun
from proxy.reports.analysis.session.summary import Summary

AUTHORS: dict[Author, str] = {
    "user": "user",
    "injected": "context",
    "command": "command",
    "summary": "summary",
    "system": "system",
    "assistant": "earlier reply",
    "result": "tool result",
}
VERDICTS: dict[str, str] = {
    "passed": "passed",
    "failed": "failed its check",
    "crashed": "crashed",
    "timed_out": "timed out",
    "over_limit": "stopped at a limit",
    "outage": "outage, not scored",
    "refused": "refused, not scored",
    "interrupted": "interrupted, not scored",
}

_TAG = re.compile(r"</?[\w-]+>")


def gist(added: AddedText, width: int) -> str:
    """The start of a text that is folded away. An agent's tags round a command would leave no room for it."""
    start = added.text[: width * 20]
    return one_line(_TAG.sub(" ", start) if added.by == "command" else start, width)


def with_counts_together(nested: list[tuple[int, CallEntry]]) -> list[tuple[int, list[CallEntry]]]:
    """Each call alone, but for runs of token counts."""
    groups: list[tuple[int, list[CallEntry]]] = []
    for depth, entry in nested:
        follows_count = groups and groups[-1][0] == depth and groups[-1][1][-1].is_plain_count
        if follows_count and entry.is_plain_count:
            groups[-1][1].append(entry)
        else:
            groups.append((depth, [entry]))
    return groups


def call_remarks(entry: CallEntry) -> Iterator[str]:
    """What was out of the ordinary in a call."""
    if entry.fallback:
        yield f"fallback to {entry.fallback}"
    if entry.trimmed:
        yield f"{counted(entry.trimmed, 'result')} trimmed"
    if entry.repairs:
        yield counted(entry.repairs, "repair")
    if entry.stop in ("length", "refusal"):
        yield f"stopped: {entry.stop}"


def relation(summary: Summary) -> str:
    """What a session is to its parent."""
    return "asks again the turns of" if was_asked_again(summary.tags) else "replay of"


def session_remarks(summary: Summary) -> Iterator[str]:
    """What a reader of the totals must know."""
    if summary.incomplete_calls and summary.total_tokens is not None:
        calls = counted(summary.incomplete_calls, "call")
        yield f"Token totals are incomplete: usage is missing or partial for {calls}."
    if summary.fallbacks:
        yield f"A fallback upstream answered {counted(summary.fallbacks, 'call')}."
    for period, use in summary.allowance.items():
        if use.used is None:
            yield f"The subscription's {period} allowance began anew, and stands at {percent(use.last)} used."
        elif use.used:
            change = f"from {percent(use.first)} to {percent(use.last)}"
            yield f"The session used about {percent(use.used)} of the subscription's {period} allowance ({change})."
        else:
            yield f"The subscription's {period} allowance stands at {percent(use.last)} used."


def damage_warning(sessions: list[str]) -> str:
    return f"some calls of {some_of(sessions)} are damaged and were left out; `shimtap show` names them"


def tool_failure(tool: ToolRun) -> str:
    return "error" if tool.exit_code is None else f"error, exit {tool.exit_code}"


def named_sources(tokens: Breakdown) -> dict[str, dict[str, int]]:
    """The tokens of context files and of skills, under a heading for each kind that the session has."""
    kinds = {"By context file": tokens.context_files, "By skill": tokens.skills}
    return {heading: sizes for heading, sizes in kinds.items() if sizes}


def basis(tokens: Breakdown) -> str:
    if tokens.unscaled_calls:
        return f"estimated; the upstream gave no total for {tokens.unscaled_calls:,} of the calls"
    if tokens.changed_calls:
        return f"estimated; {tokens.changed_calls:,} of the calls had other text than the recording counted"
    return "estimated, and scaled to the upstream's total"
