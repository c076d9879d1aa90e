"""What agents are told of a proxy and of the model behind it."""

from dataclasses import replace

from proxy.agents.agent import Agent
from proxy.agents.launching import Endpoint, Recorded, Window
from proxy.app import Service
from proxy.relay.upstreams.logins import SUBSCRIPTIONS
from proxy.replay.player import Player
from shims.registry import DIALECTS


def endpoint_of(service: Service, base_url: str, key: str | None, *, load: bool = False) -> Endpoint:
    """With `load`, a server that knows its window only once the model is loaded is asked to load it."""
    settings = service.settings
    if service.player:
        as_recorded = _as_recorded(service.player, base_url, key, settings.context_window)
        return replace(as_recorded, signing_key=service.upstreams.signing_key)
    window = service.window(load=load)
    upstream = service.upstreams.default
    if upstream is None or upstream.offline:  # a capture should show what the vendor would get
        vendor_dialects = frozenset(DIALECTS)
    elif takes_logins(service) or not (settings.model or window):
        vendor_dialects = frozenset({upstream.dialect.name})
    else:
        vendor_dialects = frozenset()
    patience_ms = round(settings.idle_timeout * 1000) if upstream else None
    return Endpoint(
        base_url=base_url,
        key=key,
        model=settings.model,
        window=window,
        vendor_dialects=vendor_dialects,
        patience_ms=patience_ms,
        forwards_login=upstream is not None and key is None,
        signing_key=service.upstreams.signing_key,
    )


def takes_logins(service: Service, agent: Agent | None = None) -> bool:
    """Whether an agent's own login goes on to where it is of use. If not, the agent needs a placeholder for it."""
    upstream = service.upstreams.default
    if service.player:
        return False
    if upstream is None:
        return True
    may_have_one = agent is None or agent.login_recipe is not None
    is_of_use = not upstream.offline and any(upstream.dialect.name == login.dialect for login in SUBSCRIPTIONS)
    return service.settings.forward_login and may_have_one and is_of_use


def _as_recorded(player: Player, base_url: str, key: str | None, context_window: int | None) -> Endpoint:
    """An agent that is told something else now would send other requests than those of the recording."""
    recorded = Recorded(player.recorded_model, player.recorded_body)
    run = player.recorded_run
    if run is None:  # recorded by `serve`, so only the user knows what the agent was told
        return Endpoint(base_url=base_url, key=key, window=_window(context_window), recorded=recorded)
    window = _window(run.window, run.output_cap)
    return Endpoint(base_url=base_url, key=key, model=run.model, window=window, recorded=recorded)


def _window(tokens: int | None, output_cap: int | None = None) -> Window | None:
    return Window(tokens, output_cap) if tokens else None
