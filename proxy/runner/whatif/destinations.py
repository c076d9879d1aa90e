"""Where a turn is asked again: as the settings of a proxy that has that one upstream.

A recorded address is no word of the user's, since a recording can come from anyone. So it is used only if the settings
name it too, or if it is on this machine and the session is the store's own. A key goes only to an upstream that the
settings give it to, and never to an address that only the recording names.
"""

from dataclasses import dataclass
from urllib.parse import urlsplit

from proxy.base.errors import SettingsError
from proxy.base.records import Call
from proxy.base.secrets import bare_url
from proxy.base.settings import OFFLINE, Settings, UpstreamTable
from proxy.base.settings.values import is_url
from proxy.relay.server.access import is_loopback
from proxy.relay.upstreams.routing import Destination, Upstreams
from proxy.reports.analysis.timeline import Step
from shims.dialect import Route
from shims.registry import DIALECTS

_PRIVATE = {"host": "127.0.0.1", "port": 0, "access_token": None, "forward_login": False, "replay": None, "faults": []}
_OF_THE_NAMED_UPSTREAM = dict.fromkeys(("upstream_key", "upstream_dialect", "profile", "key_header"))
_HOW_TO_NAME = "a hosted one needs a key, from SHIMTAP_UPSTREAM_KEY or from key_env under [upstreams]"


@dataclass(frozen=True)
class Destinations:
    settings: Settings
    control_upstream: str | None
    is_from_file: bool

    def changed(self, step: Step) -> Settings:
        """What the user has not changed stays as it was recorded."""
        settings = self._alone(step.call, model=self.settings.model or _pinned_model(step.call))
        if destination_of(settings, step.call).upstream.is_named:
            return settings
        name = self._recorded_upstream(step.call, "--upstream")
        dialect = settings.upstream_dialect or step.call.upstream_dialect
        return settings.model_copy(
            update={"upstream": name, "upstream_dialect": dialect, "routes": [], "upstream_key": None}
        )

    def control(self, step: Step) -> Settings:
        call = step.call
        name = self.control_upstream or self._recorded_upstream(call, "--control-upstream")
        if name not in (OFFLINE, *self.settings.upstreams) and not is_url(name):
            raise SettingsError("--control-upstream: must be an http(s):// URL, 'offline' or a configured upstream")
        settings = self._alone(call, model=_pinned_model(call), upstream=name, routes=[], variant=None)
        changes: dict[str, object] = {"context_window": step.detail.window, "tool_calls": "auto"}
        if name not in self._in_use:
            changes |= _OF_THE_NAMED_UPSTREAM
        if _is_same(self._url_of(name), call.upstream):
            changes["upstream_dialect"] = call.upstream_dialect
        return settings.model_copy(update=changes)

    @property
    def _in_use(self) -> list[str]:
        """The upstreams that the changed side may go to, which are those that SHIMTAP_UPSTREAM_KEY is meant for."""
        return [name for name in (self.settings.upstream, *(rule.upstream for rule in self.settings.routes)) if name]

    def _alone(self, call: Call, **changes: object) -> Settings:
        """A fallback would answer in place of the model that is being asked."""
        tables = {name: table.model_copy(update={"fallbacks": []}) for name, table in self.settings.upstreams.items()}
        if call.trimmed and not self.settings.on_overflow:
            changes["on_overflow"] = "trim"
        return self.settings.model_copy(update={**_PRIVATE, "upstreams": tables, **changes})

    def _url_of(self, name: str) -> str:
        return self.settings.upstreams[name].url if name in self.settings.upstreams else name

    def _recorded_upstream(self, call: Call, flag: str) -> str:
        for name in (*self._in_use, *self.settings.upstreams, OFFLINE):
            if _is_same(self._url_of(name), call.upstream):
                return name
        address = call.upstream or ""
        if not is_url(address) or call.upstream_dialect not in DIALECTS:
            raise SettingsError(f"no upstream answered the recorded turns, so name one with {flag}")
        if self.is_from_file or not is_loopback(urlsplit(address).hostname or ""):
            raise SettingsError(
                f"the turns were recorded at {address}, and nothing is sent there unless you name it with {flag}; "
                + _HOW_TO_NAME
            )
        return address


def destination_of(settings: Settings, call: Call) -> Destination:
    client = DIALECTS[call.client_dialect]
    return Upstreams(settings).choose(client, Route("generate"), call.requested_model or "", "main")


def with_history_spelled_out(settings: Settings, call: Call) -> Settings:
    """For a request that only names its earlier replies, which no server but the recorded one holds."""
    name = settings.upstream
    if name is None or name == OFFLINE or _is_same(destination_of(settings, call).upstream.url, call.upstream):
        return settings
    from_flags = UpstreamTable.model_construct(
        url=name, dialect=settings.upstream_dialect, profile=settings.profile, key_header=settings.key_header
    )
    table = settings.upstreams.get(name, from_flags).model_copy(update={"translate": True})
    return settings.model_copy(update={"upstreams": settings.upstreams | {name: table}})


def _pinned_model(call: Call) -> str | None:
    """The model that answered, if it is not the one that the request names."""
    return None if call.model == call.requested_model else call.model


def _is_same(url: str, recorded: str | None) -> bool:
    def base(address: str) -> str:
        return bare_url(address).rstrip("/").removesuffix("/v1")

    return recorded is not None and base(url) == base(recorded)
