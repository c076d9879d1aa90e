"""What a study stores of its plan: all that must stay the same for its runs to be comparable."""

import os
import re
import shlex
from collections.abc import Sequence

from proxy.base.secrets.command import scrubbed_command, secrets_in_environment
from proxy.base.secrets.scrubber import bare_url
from proxy.base.settings import Settings
from proxy.base.terminal import printable
from proxy.base.variant_outline import outline_of
from proxy.base.wording import exact
from proxy.runner.study.agent_spec import short_digest
from proxy.runner.study.plan import USUAL_TIMEOUT_S, Plan
from proxy.store.studies import NO_SANDBOX, Conditions

_SETTINGS = ("max_calls", "max_tokens", "max_cost", "context_window", "on_overflow", "repair", "tool_calls")
_NOT_SET = "not set"
_URL = re.compile(r"(://)(?:[^\s/]*@)?([^\s?#]*)\S*")  # its groups leave out the login and the query


def conditions_of(plan: Plan, agents: dict[str, str], command: Sequence[str]) -> Conditions:
    """`agents` has the digest of each, and `command` repeats the study."""
    settings, walls = plan.settings, plan.walls
    forced = " ".join(f"{name}={exact(value)}" for name, value in sorted(settings.forced_sampling.items()))
    compared = {
        "decoding": forced or "the agent's own",
        "timeout": _timeout(plan),
        "home": "fresh" if plan.has_fresh_home else "the user's",
        "upstream": _address(settings.upstream, settings) if settings.upstream else "each agent's own",
        "routing": _routing(settings),
        "sandbox": walls.kind if walls else NO_SANDBOX,
        "network": "closed" if walls and not walls.allows_network else "open",
        "also readable": _line([str(path) for path in walls.readable] if walls else []),
        "wrap": _line(plan.wrap),
    }
    for name in _SETTINGS:
        value = getattr(settings, name)
        compared[name] = _NOT_SET if value is None else str(value)
    return Conditions(
        tasks={name: task.digest for name, task in plan.tasks.items()},
        agents=agents,
        variants={name: variant.digest for name, variant in plan.variants.items()},
        outlines={name: outline_of(variant) for name, variant in plan.variants.items()},
        unchecked=[name for name, task in plan.tasks.items() if not task.has_check],
        command=_line(command),
        settings=compared,
    )


def _timeout(plan: Plan) -> str:
    if plan.timeout_s is None and any(task.timeout_s for task in plan.tasks.values()):
        return "each task's own"
    return f"{plan.timeout_s or USUAL_TIMEOUT_S:g} s"


def _address(upstream: str, settings: Settings) -> str:
    table = settings.upstreams.get(upstream)
    return bare_url(table.url if table else upstream).rstrip("/")


def _routing(settings: Settings) -> str:
    """A digest of what else decides where a call goes and how it is written. A new key changes nothing in it."""
    unsaid = {"url", "headers", "key_env", "key_header"}
    tables = [
        (_address(name, settings), table.model_dump_json(exclude=unsaid, exclude_defaults=True))
        for name, table in sorted(settings.upstreams.items())
        if name in settings.upstreams_in_use
    ]
    routes = [route.model_dump_json(exclude_defaults=True) for route in settings.routes]
    parts = (settings.upstream_dialect, settings.profile, routes, tables)
    return short_digest(repr(parts)) if any(parts) else _NOT_SET


def _line(command: Sequence[str]) -> str:
    words = [printable(_URL.sub(r"\1\2", word)) for word in command]
    return shlex.join(scrubbed_command(words, secrets_in_environment(os.environ))) or _NOT_SET
