"""One run: start a proxy, run the command against it, and record how it went."""

import logging
import os
import signal
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from proxy.agents import declare
from proxy.agents.agent import Agent
from proxy.agents.launching import PLACEHOLDER_KEY, Endpoint
from proxy.app import Service
from proxy.base.errors import StoreError
from proxy.base.records import Run, Session, new_id, now_ms
from proxy.base.secrets.command import scrubbed_session, secrets_in_environment
from proxy.base.settings import Settings
from proxy.relay.conversations.sessions import fresh_name
from proxy.relay.server.background import in_background
from proxy.replay.report import ReplayReport
from proxy.runner.child import locate, run_check, run_child
from proxy.runner.commands import agent_of
from proxy.runner.endpoint import endpoint_of, takes_logins
from proxy.runner.fresh_home import moved_into
from proxy.runner.wiring import inherited, wired
from proxy.store.database import Database
from proxy.store.recorder import Health
from proxy.store.rows import session_name
from proxy.store.runs import record_run

log = logging.getLogger("shimtap")


@dataclass(frozen=True, slots=True)
class Job:
    """What the user asked `run` for, apart from the proxy's settings."""

    command: list[str]
    agent: str | None = None  # for a command that does not show which agent it starts
    tags: dict[str, str] = field(default_factory=dict)
    check: str | None = None
    timeout_s: float | None = None
    wrap: list[str] = field(default_factory=list)  # a command, such as a sandbox's, that starts the wired one
    home: Path | None = None  # an empty folder that the agent gets in place of the user's home


@dataclass(frozen=True, slots=True)
class JobResult:
    session: Session
    run: Run
    database: Database
    recording: Health
    replay: ReplayReport | None
    check_ended_by: signal.Signals | None


def run_job(settings: Settings, job: Job) -> JobResult:
    locate(job.command[0])
    declare(settings.agents)
    agent = agent_of(job.command, job.agent)
    folder = os.getcwd()
    settings = settings.model_copy(update={"host": "127.0.0.1", "port": 0, "access_token": None, "workdir": folder})
    # Unless the user says so, a named upstream never gets the agent's own key, whatever the agent sends.
    service = Service(settings, fallback_key=None if settings.forward_login else PLACEHOLDER_KEY, for_a_run=True)
    session, run = new_session(service, job, agent, folder)
    if service.player:
        service.player.locate(folder, str(job.home or Path.home()))
    environ = inherited(os.environ, settings.host)

    base_url = f"{service.url}/s/{quote(session.name, safe='')}"
    endpoint = endpoint_of(service, base_url, None if takes_logins(service, agent) else PLACEHOLDER_KEY, load=True)
    note_model(run, endpoint)

    with in_background(service):
        agents_environ = moved_into(job.home, environ) if job.home else environ
        with wired(agent, endpoint, job.command, agents_environ) as launch:
            describe(service.database, session)
            finished = run_child([*job.wrap, *launch.command], launch.environ, job.timeout_s)
        run.exit_code = finished.exit_code
        run.wall_ms = finished.wall_ms
        run.peak_memory_bytes = finished.peak_memory_bytes
        run.timed_out_s = job.timeout_s if finished.timed_out else None
        describe(service.database, session)  # now, since whatever ends us from here on must not lose the result

    check_ended_by = None
    if job.check:
        checked = run_check(job.check, folder, environ)
        check_ended_by = checked.ended_by
        run.check_passed = checked.passed
        run.interrupted_check = checked.ended_by is not None
        describe(service.database, session)
    player = service.player
    replay = player.report() if player else None
    return JobResult(session, run, service.database, service.recorder.health, replay, check_ended_by)


def new_session(service: Service, job: Job, agent: Agent | None, folder: str) -> tuple[Session, Run]:
    """With no credential in what the user typed."""
    session_id, now = new_id(), now_ms()
    agent_name = agent.name if agent else None
    player = service.player
    typed = Session(
        id=session_id,
        name=session_name(service.settings.session or fresh_name(session_id, agent_name or "run")),
        named_by="user",
        started_at=now,
        last_at=now,
        agent=agent_name,
        parent=player.recorded_session if player else None,
        tags=job.tags,
        run=Run(job.command, folder, home=str(job.home or Path.home()), check=job.check),
    )
    session = scrubbed_session(typed, [*service.upstreams.secrets, *secrets_in_environment(os.environ)])
    assert session.run
    return session, session.run


def note_model(run: Run, endpoint: Endpoint) -> None:
    run.model = endpoint.model
    if endpoint.window:
        run.window = endpoint.window.tokens
        run.output_cap = endpoint.window.output_cap


def describe(database: Database, session: Session) -> None:
    session.last_at = now_ms()
    try:
        record_run(database, session)
    except StoreError as error:
        log.error("the run's command and result were not recorded: %s", error)
