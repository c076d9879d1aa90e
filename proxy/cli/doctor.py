from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.base.terminal import one_line
from proxy.cli import options
from proxy.cli.output import print_json

if TYPE_CHECKING:
    from proxy.base.settings import Settings
    from proxy.runner.doctor import Check

_FORGET = "Forget all that was learned of models: of the named upstreams, or else of all."


def doctor(
    context: typer.Context,
    upstream: options.Upstream = None,
    upstream_dialect: options.UpstreamDialect = None,
    profile: options.Profile = None,
    model: options.Model = None,
    decoding: options.Decoding = None,
    context_window: options.ContextWindow = None,
    tool_calls: options.ToolCalls = None,
    forget: Annotated[bool, options.switch("--forget", _FORGET)] = False,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Try the upstream, and say what to change."""
    import logging

    from proxy.cli import workarounds
    from proxy.cli.process import tune_for_serving
    from proxy.relay.server.call_log import log_to_stderr

    settings = options.settings_from(context)
    if forget:
        message = workarounds.forget(settings)
        if as_json:
            print_json({"message": message})
        else:
            print(message)
        return
    log_to_stderr(logging.ERROR)
    tune_for_serving()
    checks: list[Check] = []
    for check in _checks(settings):
        if not as_json:
            _print(check, heading=not checks or checks[-1].upstream != check.upstream)
        checks.append(check)
    if as_json:
        print_json(checks)
    raise typer.Exit(1 if any(check.verdict == "failed" for check in checks) else 0)


def _checks(settings: "Settings") -> Iterator["Check"]:
    from proxy.cli import workarounds
    from proxy.runner.doctor import Check, examine

    learnt = [Check(upstream, "learnt", "ok", text) for upstream, text in workarounds.learnt(settings)]
    if settings.upstream or settings.routes or not learnt:
        yield from examine(settings)
    yield from learnt[:-1]
    for last in learnt[-1:]:
        yield Check(last.upstream, last.check, last.verdict, last.detail, workarounds.FORGET_ADVICE)


def _print(check: "Check", *, heading: bool) -> None:
    if heading:
        print(one_line(check.upstream))
    print(f"  {check.verdict:8} {check.check:16} {one_line(check.detail, 600)}", flush=True)
    if check.advice:
        print(f"{'':28}-> {one_line(check.advice, 600)}")
