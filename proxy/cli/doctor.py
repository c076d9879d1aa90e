import typer

from proxy.cli import options
from proxy.cli.output import print_json
from proxy.terminal import one_line


def doctor(
    context: typer.Context,
    upstream: options.Upstream = None,
    upstream_dialect: options.UpstreamDialect = None,
    profile: options.Profile = None,
    model: options.Model = None,
    decoding: options.Decoding = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Try the upstream, and say what to change."""
    import logging

    from proxy.cli.process import tune_for_serving
    from proxy.doctor import Check, examine
    from proxy.server.call_log import log_to_stderr

    log_to_stderr(logging.ERROR)
    tune_for_serving()
    checks: list[Check] = []
    for check in examine(options.settings_from(context)):
        if not as_json:
            if not checks or checks[-1].upstream != check.upstream:
                print(one_line(check.upstream))
            print(f"  {check.verdict:8} {check.check:16} {one_line(check.detail)}", flush=True)
            if check.advice:
                print(f"{'':28}-> {check.advice}")
        checks.append(check)
    if as_json:
        print_json(checks)
    raise typer.Exit(1 if any(check.verdict == "failed" for check in checks) else 0)
