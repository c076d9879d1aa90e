import signal
from typing import Annotated

import typer

from proxy.cli import options
from proxy.cli.output import say
from proxy.cli.replay_report import REPLAY_FAILED, report_verdict


def serve(
    context: typer.Context,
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
    host: Annotated[str | None, options.option("ADDRESS", "Where to listen. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, options.option("N", "Default: 8787. With 0, any free port.")] = None,
    replay: options.Replay = None,
    workdir: Annotated[str | None, options.option("FOLDER", "The agent's folder now, for replayed calls.")] = None,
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
    """Run the proxy and the viewer."""
    import logging
    import textwrap

    from proxy.agents.recipes import ACCESS_TOKEN, connection_lines
    from proxy.app import Service
    from proxy.cli.process import allow_many_connections, tune_for_serving
    from proxy.relay.monitoring.unmatched import UnmatchedEdits
    from proxy.relay.server.call_log import log_call, log_to_stderr
    from proxy.runner.endpoint import endpoint_of, takes_logins
    from proxy.runner.variant import edits_in_doubt, keys_left_out

    settings = options.settings_from(context)
    log_to_stderr(logging.INFO)
    allow_many_connections()
    service = Service(settings)
    service.observers.append(log_call)
    unmatched = UnmatchedEdits(settings.variant) if settings.variant else None
    if unmatched:
        service.observers.append(unmatched.observe)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: service.stop())
    endpoint = endpoint_of(service, service.url, ACCESS_TOKEN if settings.access_token else None)

    def announce() -> None:
        upstreams = service.upstreams.named.values()
        named = ", ".join("shimtap (offline)" if u.offline else f"{u.name} ({u.dialect.name})" for u in upstreams)
        source = f"the recording {settings.replay}" if settings.replay else named or "each dialect's own vendor"
        for title, lines in connection_lines(endpoint, logins=takes_logins(service)):
            say(f"{title}\n{textwrap.indent(lines, '  ')}")
        say("")
        for warning in (*keys_left_out(settings.variant, starts_agent=False), *edits_in_doubt(service)):
            say(f"shimtap: {warning}")
        say(f"Answers come from {source}, and are recorded in {service.database.name}")
        say(f"shimtap is listening on {service.url} (open it to see the traces)")

    tune_for_serving()
    service.run(announce)
    service.database.close()
    if unmatched:
        unmatched.close()
    if not report_verdict(settings, service.player.report() if service.player else None):
        raise typer.Exit(REPLAY_FAILED)
