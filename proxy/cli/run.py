import math
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.cli import options
from proxy.cli.output import cell, say
from proxy.cli.replay_report import REPLAY_FAILED, report_replay
from proxy.errors import SettingsError, ShimtapError
from proxy.terminal import one_line
from proxy.wording import counted, dollars, duration

if TYPE_CHECKING:
    from proxy.runner.run import Outcome
    from proxy.settings import Settings

CONTEXT = {"allow_interspersed_args": False}  # from the command's name on, options are the command's


def run(
    context: typer.Context,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="gemini, claude, codex, opencode, ...")],
    agent: Annotated[str | None, options.option("NAME", "The agent that a script or make will start.")] = None,
    upstream: options.Upstream = None,
    upstream_dialect: options.UpstreamDialect = None,
    profile: options.Profile = None,
    model: options.Model = None,
    forward_login: options.ForwardLogin = None,
    decoding: options.Decoding = None,
    context_window: options.ContextWindow = None,
    on_overflow: options.OnOverflow = None,
    repair: options.Repair = None,
    tool_calls: options.ToolCalls = None,
    session: options.SessionName = None,
    tag: Annotated[list[str] | None, options.option("NAME=VALUE", "Label the session. Repeatable.")] = None,
    check: Annotated[str | None, options.option("COMMAND", "A shell command that tells if the task was done.")] = None,
    timeout: Annotated[float | None, options.option("SECONDS", "End the command and all it started by then.")] = None,
    replay: options.Replay = None,
    on_miss: options.OnMiss = None,
    until: options.Until = None,
    strict: options.Strict = None,
    pace: options.Pace = None,
    replay_failures: options.ReplayFailures = None,
    masks: options.Masks = None,
    max_calls: options.MaxCalls = None,
    max_tokens: options.MaxTokens = None,
    max_cost: options.MaxCost = None,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Run an agent, or any command, through a proxy of its own."""
    import logging

    from proxy.cli.process import tune_for_serving
    from proxy.runner.run import Job, run_job
    from proxy.server.call_log import log_to_stderr

    settings = options.settings_from(context)
    if timeout is not None and not 0 < timeout < math.inf:
        raise SettingsError("--timeout: must be a number of seconds above 0")
    log_to_stderr(logging.WARNING)
    tune_for_serving()
    outcome = run_job(settings, Job(command, agent, _tags(tag or []), check, timeout))
    say("")
    try:
        _summarize(outcome, settings, db)
    except ShimtapError as error:  # the command's exit code matters more
        say(f"shimtap: no summary: {one_line(str(error))}")
    if outcome.recording.missed:
        why = f" ({outcome.recording.error})" if outcome.recording.error else ""
        say(f"  recording is failing{why}: {outcome.recording.missed} calls were missed")
    replayed = outcome.replay is None or report_replay(outcome.replay, strict=settings.strict)
    outcome.database.close()
    if outcome.check_ended_by:
        raise typer.Exit(128 + outcome.check_ended_by)
    raise typer.Exit(outcome.run.exit_code or (0 if replayed else REPLAY_FAILED))


def _tags(pairs: list[str]) -> dict[str, str]:
    if malformed := [pair for pair in pairs if "=" not in pair[1:]]:
        raise SettingsError(f"--tag: '{malformed[0]}' must be NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


def _summarize(outcome: "Outcome", settings: "Settings", db: str | None) -> None:
    from urllib.parse import quote

    from proxy.analysis.session.findings import findings
    from proxy.analysis.session.summary import summarize
    from proxy.pricing import session_cost
    from proxy.rendering.session import finding_line
    from proxy.store.archive import Archive

    archive, run = Archive(outcome.database), outcome.run
    session = archive.session(outcome.session.name)
    calls = archive.calls(session)
    total = summarize(session, calls)
    facts = [counted(total.model_calls, "model call"), counted(total.tool_calls, "tool call")]
    if total.total_tokens is not None:
        cached = f" ({cell(total.cached_tokens)} cached)" if total.cached_tokens else ""
        facts.append(f"{cell(total.input_tokens)} in{cached}, {cell(total.output_tokens)} out")
    if cost := session_cost(calls, settings):
        facts.append(dollars(cost))
    facts += [duration(run.wall_ms), f"exit {run.exit_code}"]
    if run.check_passed is not None:
        facts.append("check passed" if run.check_passed else "check failed")
    say(one_line(f"shimtap: {session.name}: {', '.join(facts)}"))

    failed = [call for call in calls if call.kind == "generate" and call.outcome in ("error", "cut")]
    if failed and (failure := archive.detail(failed[-1]).failure) and failure.code != "replay_miss":
        say(f"  {len(failed)} failed, the last with {failure.status}: {one_line(failure.message)}")
    if not calls and not outcome.recording.missed:
        say("  no request reached the proxy")
        return
    for finding in findings(archive, session):
        say(f"  {finding_line(finding)}")
    store = f" --db {shlex.quote(outcome.database.name)}" if db else ""
    page = f"http://127.0.0.1:{settings.port}/sessions/{quote(session.id)}"
    say(f"  read it:  {one_line(f'shimtap show {shlex.quote(session.name)}{store}', 1000)}")
    say(f"  view it:  {one_line(f'shimtap serve{store}', 1000)}, then open {page}")
