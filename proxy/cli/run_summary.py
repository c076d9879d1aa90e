"""What `run` says on standard error when its command has ended."""

import shlex
from urllib.parse import quote

from proxy.base.records import Call, Run
from proxy.base.settings import Settings
from proxy.base.terminal import WHOLE_LINE, one_line
from proxy.base.wording import counted, duration
from proxy.cli.output import cell, say
from proxy.reports.analysis.session.findings import findings
from proxy.reports.analysis.session.summary import Summary, summaries
from proxy.reports.rendering.costs import explained
from proxy.reports.rendering.phrases import session_remarks
from proxy.reports.rendering.session import finding_line
from proxy.runner.commands import agent_of
from proxy.runner.run import JobResult
from proxy.store.archive import Archive


def summarize(result: JobResult, settings: Settings, *, names_store: bool) -> None:
    """Print how a run went. With `names_store`, the commands that are suggested carry --db."""
    archive = Archive(result.database)
    session = archive.session(result.session.name)
    calls = archive.calls(session)
    [total] = summaries(archive, [session], settings)
    facts = _work(total)
    if total.variant:
        facts.insert(0, f"variant {total.variant}")
    if total.pricing.dollars:
        facts.append(explained(total.pricing))
    say(one_line(f"shimtap: {session.name}: {', '.join([*facts, *_ending(result.run)])}", WHOLE_LINE))

    _say_last_failure(archive, calls)
    own_calls = [call for call in calls if call.started_at >= result.session.started_at]  # a name can be used again
    if not (any(call.kind == "generate" for call in own_calls) or result.recording.missed):
        say("shimtap: WARNING: no model call was recorded. If the command asked a model, it went round shimtap")
        if not own_calls:
            say(f"  no request reached the proxy{_why_no_request(result)}")
        return
    for remark in session_remarks(total):
        say(f"  {one_line(remark)}")
    for finding in findings(archive, session):
        say(f"  {finding_line(finding)}")
    store = f" --db {shlex.quote(result.database.name)}" if names_store else ""
    page = f"http://127.0.0.1:{settings.port}/sessions/{quote(session.id)}"
    say(f"  read it:  {one_line(f'shimtap show {shlex.quote(session.name)}{store}', WHOLE_LINE)}")
    say(f"  view it:  {one_line(f'shimtap view {shlex.quote(session.name)}{store}', WHOLE_LINE)}  # with serve: {page}")


def _work(total: Summary) -> list[str]:
    facts = [counted(total.model_calls, "model call"), counted(total.tool_calls, "tool call")]
    if total.repairs:
        facts.append(counted(total.repairs, "repair"))
    if total.trims:
        facts.append(counted(total.trims, "trimmed call"))
    if total.total_tokens is not None:
        cached = f" ({cell(total.cached_tokens)} cached)" if total.cached_tokens else ""
        facts.append(f"{cell(total.input_tokens)} in{cached}, {cell(total.output_tokens)} out")
    return facts


def _ending(run: Run) -> list[str]:
    facts = [duration(run.wall_ms), f"exit {run.exit_code}"]
    if run.timed_out_s is not None:
        facts.append(f"timed out after {run.timed_out_s:g} s")
    if run.interrupted_check:
        facts.append("check interrupted")
    elif run.check_passed is not None:
        facts.append("check passed" if run.check_passed else "check failed")
    return facts


def _why_no_request(result: JobResult) -> str:
    if agent_of(result.run.command):
        return ""
    if result.session.agent:
        return f"; a script must start {result.session.agent} by that name, not by a path"
    return "; if the command starts an agent, name that with --agent, or declare it as [agents.NAME] in the config"


def _say_last_failure(archive: Archive, calls: list[Call]) -> None:
    failed = [call for call in calls if call.kind == "generate" and call.outcome in ("error", "cut")]
    failure = archive.detail(failed[-1]).failure if failed else None
    if failure and failure.code != "replay_miss":  # the replay's own report explains a miss
        say(f"  {len(failed)} failed, the last with {failure.status}: {one_line(failure.message)}")
