"""Check an upstream with a few calls, and say what to change.

The calls go through a real proxy with a throwaway store, so what is checked is exactly what an agent would get.
"""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from proxy.base.errors import SettingsError
from proxy.base.settings import OFFLINE, Settings
from proxy.relay.upstreams.model_list import ModelList
from proxy.runner.doctor import basics, window
from proxy.runner.doctor.visit import Check, Visit, visiting

__all__ = ["Check", "examine"]


def examine(settings: Settings) -> Iterator[Check]:
    """Check every upstream that a call could be routed to."""
    for upstream, model in _targets(settings).items():
        if set(model) & set("*?["):
            yield from _checks_of_a_listed_model(settings, upstream, model)
        else:
            with visiting(settings, upstream, model) as visit:
                yield from _checks(visit)


def _targets(settings: Settings) -> dict[str, str]:
    """For each upstream, a model or a pattern for one."""
    targets = {route.upstream: route.upstream_model or route.model for route in reversed(settings.routes)}
    if settings.upstream:
        targets[settings.upstream] = settings.model or "*"
    for name, model in list(targets.items()):
        for fallback in settings.upstreams[name].fallbacks if name in settings.upstreams else ():
            targets.setdefault(fallback.upstream, fallback.model or model)
    offline = targets.pop(OFFLINE, None)
    if not targets:
        why = "'offline' asks no model, so there" if offline else "there"
        raise SettingsError(f"{why} is no upstream to check; name one with --upstream or in the config file")
    return targets


def _checks_of_a_listed_model(settings: Settings, upstream: str, pattern: str) -> Iterator[Check]:
    """The first listed model that fits the pattern is tried, and the first check names the others."""
    with visiting(settings, upstream, None) as visit:
        record, listing = visit.send("GET", "/v1/models")
    models, failure = ModelList.on(listing), record.detail.failure
    found = next((name for name in models.entries if fnmatchcase(name, pattern)), None)
    if found:
        with visiting(settings, upstream, found) as visit:
            checks = _checks(visit)
            first = next(checks)
            yield replace(first, detail=f"{first.detail}; for --model it has {models.in_words()}")
            yield from checks
    elif failure and failure.status not in (404, 405):
        yield from basics.blame(visit, record, failure)
    else:
        others = f", only {models.in_words(like=pattern)}" if models.entries else ""
        yield visit.check("model", "failed", f"the upstream lists no model to try{others}", "name one with --model")


def _checks(visit: Visit) -> Iterator[Check]:
    first = basics.open_question(visit)
    if first.detail.failure:
        yield from basics.blame(visit, first, first.detail.failure)
        return
    facts = visit.service.server_facts()
    unsaid = "" if facts.window else "; its context window is unknown (--context-window N sets it)"
    yield visit.check("reachable", "ok", f"{visit.model} answered in {first.call.total_ms:.0f} ms{unsaid}")
    yield from basics.checks(visit, first)
    yield from window.checks(visit, facts)
