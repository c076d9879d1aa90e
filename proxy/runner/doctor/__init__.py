"""Check an upstream with a few calls, and say what to change.

The calls go through a real proxy with a throwaway store, so what is checked is exactly what an agent would get.
"""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from proxy.base.errors import SettingsError
from proxy.base.settings import OFFLINE, Settings
from proxy.runner.doctor import basics, window
from proxy.runner.doctor.visit import Check, Visit, visiting

__all__ = ["Check", "examine"]


def examine(settings: Settings) -> Iterator[Check]:
    """Every upstream that a call could be routed to."""
    for upstream, model in _targets(settings).items():
        if set(model) & set("*?["):
            with visiting(settings, upstream, None) as visit:
                listed = _listed_model(visit, model)
            if not isinstance(listed, str):
                yield from listed
                continue
            model = listed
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


def _listed_model(visit: Visit, pattern: str) -> str | list[Check]:
    """The first model that fits, or why there is none."""
    record, listing = visit.send("GET", "/v1/models")
    names = [str(entry.get("id")) for entry in listing.get("data") or [] if isinstance(entry, dict)]
    if found := next((name for name in names if fnmatchcase(name, pattern)), None):
        return found
    failure = record.detail.failure
    if failure and failure.status not in (404, 405):
        return list(basics.blame(visit, record, failure))
    return [visit.check("model", "failed", "the upstream lists no model to try", "name one with --model")]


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
