"""One run: start a proxy, run the command against it, and record how it went."""

import logging
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from proxy import agents
from proxy.agents.agent import PLACEHOLDER_KEY, Wiring
from proxy.errors import StoreError
from proxy.records import Run, Session, new_id, now_ms
from proxy.relay.sessions import fresh_name
from proxy.replay.player import Account
from proxy.runner.child import locate, run_child
from proxy.runner.wiring import inherited, wire
from proxy.secrets import Scrubber, is_secret_name
from proxy.server.background import in_background
from proxy.server.service import Service
from proxy.settings import Settings
from proxy.store.database import Database
from proxy.store.recorder import Health
from proxy.store.rows import session_name
from proxy.store.runs import record_run

log = logging.getLogger("shimtap")


@dataclass(frozen=True, slots=True)
class Outcome:
    session: Session
    run: Run
    database: Database
    recording: Health
    replay: Account | None


def run_command(settings: Settings, command: list[str], tags: dict[str, str], check: str | None) -> Outcome:
    locate(command[0])
    folder = os.getcwd()
    own = {"host": "127.0.0.1", "port": 0, "access_token": None, "workdir": folder}
    settings = settings.model_copy(update=own)
    # A named upstream never gets the agent's own key, whatever the agent sends.
    service = Service(settings, fallback_key=PLACEHOLDER_KEY)
    relay, player = service.relay, service.relay.player
    scrubber = Scrubber([*relay.upstreams.secrets, *(v for name, v in os.environ.items() if _holds_key(name))])
    run = Run([scrubber.text(word) for word in command], folder, check=check and scrubber.text(check))
    session = _new_session(settings, command[0], player.recorded_session if player else None, tags, run)

    environ = inherited(os.environ, settings)
    with in_background(service), tempfile.TemporaryDirectory(prefix="shimtap-", ignore_cleanup_errors=True) as scratch:
        wiring = Wiring(
            command=command,
            environ=environ,
            base_url=f"{service.url}/s/{quote(session.name, safe='')}",
            key=PLACEHOLDER_KEY if settings.upstream or player else None,
            model=(player and player.recorded_model) or settings.model,
            scratch=Path(scratch),
        )
        launch = wire(wiring)
        if launch.warning:
            log.warning("%s", launch.warning)
        _describe(service.database, session)
        finished = run_child(launch.command, environ | launch.environ)
    run.exit_code, run.wall_ms, run.peak_memory_bytes = finished.exit_code, finished.wall_ms, finished.peak_memory_bytes
    if check:
        # Its output goes to standard error, so that the agent's own stays clean.
        done = subprocess.run(check, shell=True, cwd=folder, env=environ, stdin=subprocess.DEVNULL, stdout=2)
        run.check_passed = done.returncode == 0
    session.last_at = now_ms()
    _describe(service.database, session)
    return Outcome(session, run, service.database, relay.recorder.health, player.account() if player else None)


def _holds_key(variable: str) -> bool:
    return is_secret_name(variable) and variable.upper().endswith(("KEY", "TOKEN", "SECRET", "PASSWORD"))


def _new_session(settings: Settings, program: str, parent: str | None, tags: dict[str, str], run: Run) -> Session:
    agent, session_id, now = agents.for_command(program), new_id(), now_ms()
    name = session_name(settings.session or fresh_name(session_id, agent.name if agent else "run"))
    return Session(
        id=session_id, name=name, named_by="user", started_at=now, last_at=now, parent=parent, tags=tags, run=run
    )


def _describe(database: Database, session: Session) -> None:
    try:
        record_run(database, session)
    except StoreError as error:
        log.error("the run's command and result were not recorded: %s", error)
