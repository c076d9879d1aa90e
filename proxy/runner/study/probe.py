"""Try an agent's sandbox or --wrap before the first run. One that does not work would be scored against the agent."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer

from proxy.agents.agent import Agent
from proxy.agents.launching import Launch
from proxy.base.errors import SettingsError
from proxy.runner.run import confined, environ_for
from proxy.runner.study.order import Order, Site
from proxy.runner.workspace import ScriptResult

_PATIENCE_S = 120
_NO_TOOL = 3
# With whatever is there, since we know nothing of the inside. Like agents, curl and Python obey a sandbox's HTTP proxy.
_REACH = f"""
url=http://127.0.0.1:$0/ status={_NO_TOOL}
try() {{ command -v "$1" >/dev/null && status=1 && "$@" && exit 0; }}
try curl -fsS -m 10 "$url"
try python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1], timeout=10)' "$url"
try wget -q -t 1 -T 10 -O - "$url"
try node -e 'fetch(process.argv[1])' "$url"
try bash -c 'exec 3<>/dev/tcp/127.0.0.1/$0 && printf "GET / HTTP/1.0\\r\\n\\r\\n" >&3 && read -t 10 <&3' "$0"
exit $status
"""


class _StandIn(HTTPServer):
    """Listens where a run's proxy would."""

    was_reached = False

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    server: _StandIn

    def do_GET(self) -> None:
        self.server.was_reached = True
        self.send_response_only(204)
        self.end_headers()


@dataclass(frozen=True)
class Probe(Order[None]):
    agent: str

    def carry_out(self, site: Site) -> None:
        spec, space = self.plan.agents[self.agent], site.space
        job = self.enter_with(site, spec)
        where = "--wrap" if job.wrap else "--sandbox"

        def inside(*command: str, agent: Agent | None = None) -> ScriptResult:
            return space.run(confined(Launch(list(command), environ_for(job)), job, agent), _PATIENCE_S)

        # The agent's comes first, since the container of a task's image gets its mounts when it starts.
        if space.sandbox and not spec.command:
            tried = inside(spec.program, "--help", agent=spec.agent)  # not all know --version
            if tried.exit_code != 0:
                place = f"in the image of '{self.task.name}'" if self.task.image else "inside"
                raise SettingsError(f"{where}: {spec.name} does not start {place}: {tried.last_words}")
        if job.wrap:
            tried = inside("touch", str(space.work / "tried"))
            if not (space.work / "tried").exists():
                raise SettingsError(
                    f"{where}: a command in it cannot write to the run's folder, {{root}}: {tried.last_words}"
                )
            if inside("sh", "-c", 'command -v "$0"', spec.launch("", "").command[0]).exit_code != 0:
                raise SettingsError(f"{where}: {spec.program}, the program of '{spec.name}', is not there inside")

        proxy = _StandIn()
        port = space.sandbox.lead_to(proxy.server_port) if space.sandbox else proxy.server_port
        if inside("sh", "-c", _REACH, str(port)).exit_code != _NO_TOOL and not proxy.was_reached:
            raise SettingsError(f"{where}: a command in it cannot reach the proxy, which listens on 127.0.0.1")
