import math
from typing import Annotated

import typer

from proxy.base.errors import SettingsError, ShimtapError
from proxy.base.terminal import one_line
from proxy.cli import options
from proxy.cli.output import say
from proxy.cli.replay_report import REPLAY_FAILED, report_verdict
from proxy.cli.sandbox import AllowNetwork, AllowRead, Sandbox, walls_from

CONTEXT = {"allow_interspersed_args": False}  # from the command's name on, options are the command's


def run(
    context: typer.Context,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="gemini, claude, codex, opencode, ...")],
    agent: Annotated[str | None, options.option("NAME", "The agent that a script or make will start.")] = None,
    upstream: options.Upstream = None,
    upstream_dialect: options.UpstreamDialect = None,
    profile: options.Profile = None,
    model: options.Model = None,
    variant: options.VariantFile = None,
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
    sandbox: Sandbox = None,
    allow_network: AllowNetwork = False,
    allow_read: AllowRead = None,
    replay: options.Replay = None,
    on_miss: options.OnMiss = None,
    until: options.Until = None,
    strict: options.Strict = None,
    fail_on: options.FailOn = None,
    on_drift: options.OnDrift = None,
    diffs: options.Diffs = None,
    pace: options.Pace = None,
    replay_failures: options.ReplayFailures = None,
    masks: options.Masks = None,
    faults: options.Faults = None,
    max_calls: options.MaxCalls = None,
    max_tokens: options.MaxTokens = None,
    max_cost: options.MaxCost = None,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Run an agent, or any command, through a proxy of its own."""
    import logging

    from proxy.cli.process import tune_for_serving
    from proxy.cli.run_summary import summarize
    from proxy.relay.server.call_log import log_to_stderr
    from proxy.runner.run import Job, run_job
    from proxy.runner.variant import keys_left_out
    from proxy.runner.walled_run import run_walled

    settings = options.settings_from(context)
    if timeout is not None and not 0 < timeout < math.inf:
        raise SettingsError("--timeout: must be a number of seconds above 0")
    for warning in keys_left_out(settings.variant, starts_agent=True):
        say(f"shimtap: {warning}")
    log_to_stderr(logging.WARNING)
    tune_for_serving()
    job = Job(command, agent, tags=tags_of(tag or []), check=check, timeout_s=timeout)
    walls = walls_from(sandbox, allow_network, allow_read, config)
    result = run_walled(settings, job, walls) if walls else run_job(settings, job)
    say("")
    try:
        summarize(result, settings, names_store=db is not None)
    except ShimtapError as error:  # the command's exit code matters more
        say(f"shimtap: no summary: {one_line(str(error))}")
    if result.recording.missed:
        why = f" ({result.recording.error})" if result.recording.error else ""
        say(f"  recording is failing{why}: {result.recording.missed} calls were missed")
    passed = report_verdict(settings, result.replay, result.run.check_passed)
    result.database.close()
    if result.check_ended_by:
        raise typer.Exit(128 + result.check_ended_by)
    raise typer.Exit(result.run.exit_code or (0 if passed else REPLAY_FAILED))


def tags_of(pairs: list[str], where: str = "--tag") -> dict[str, str]:
    if malformed := [pair for pair in pairs if "=" not in pair[1:]]:
        raise SettingsError(f"{where}: '{malformed[0]}' must be NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)
