"""One run: start a proxy, run the command against it, and record how it went."""

import logging
import os
import signal
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from proxy.agents.agent import Agent
from proxy.agents.launching import PLACEHOLDER_KEY, Endpoint, Launch
from proxy.app import Service
from proxy.base.asked_again import was_asked_again
from proxy.base.errors import SettingsError, StoreError
from proxy.base.records import Run, Session, new_id, now_ms
from proxy.base.secrets.command import scrubbed_session, secrets_in_environment
from proxy.base.secrets.variant import recorded_variant
from proxy.base.settings import Settings
from proxy.relay.call.confinement import Confinement
from proxy.relay.conversations.sessions import fresh_name
from proxy.relay.server.background import in_background
from proxy.replay.report import ReplayReport
from proxy.runner.child import locate, run_check, run_child
from proxy.runner.commands import agent_of
from proxy.runner.endpoint import endpoint_of, takes_logins
from proxy.runner.fresh_home import moved_into
from proxy.runner.sandbox.agent import enclosed
from proxy.runner.sandbox.walls import Sandbox, View, harmless
from proxy.runner.variant import edits_in_doubt, variant_env, with_args
from proxy.runner.wiring import inherited, wired
from proxy.runner.workspace import Workspace
from proxy.store.archive import Archive
from proxy.store.database import Database
from proxy.store.recorder import Health
from proxy.store.rows import session_name
from proxy.store.runs import record_run

log = logging.getLogger("shimtap")

_HOST = "127.0.0.1"


@dataclass(frozen=True, slots=True)
class Job:
    """What the user asked `run` for, apart from the proxy's settings."""

    command: list[str]
    agent: str | None = None  # for a command that does not show which agent it starts
    label: str | None = None  # a study's name for the command, which a variant may use
    tags: dict[str, str] = field(default_factory=dict)
    check: str | None = None
    timeout_s: float | None = None
    wrap: list[str] = field(default_factory=list)  # a command, such as a sandbox's, that starts the wired one
    home: Path | None = None  # an empty folder that the agent gets in place of the user's home
    space: Workspace | None = None  # the run's own folders, and its sandbox if it has one
    environ: dict[str, str] = field(default_factory=dict)  # on top of the user's
    readable: tuple[Path, ...] = ()  # files of the agent's that a sandbox must show

    @property
    def sandbox(self) -> Sandbox | None:
        return self.space.sandbox if self.space else None


@dataclass(frozen=True, slots=True)
class JobResult:
    session: Session
    run: Run
    database: Database
    recording: Health
    replay: ReplayReport | None
    check_ended_by: signal.Signals | None


def run_job(settings: Settings, job: Job) -> JobResult:
    if job.sandbox is None or job.sandbox.runs_our_programs:
        locate(job.command[0])
    agent = agent_of(job.command, job.agent)
    job = replace(job, command=with_args(job.command, settings.variant, agent, job.label))
    folder = job.sandbox.folder_inside(Path.cwd()) if job.sandbox else os.getcwd()
    service = _own_service(settings.model_copy(update={"workdir": folder}), job, agent)
    session, run = new_session(service, job, agent, folder)
    _check_may_go_on(service.database, session.name)
    if service.player:
        service.player.locate(folder, str(job.home or Path.home()))

    url = f"http://{_HOST}:{job.sandbox.lead_to(service.port)}" if job.sandbox else service.url
    base_url = f"{url}/s/{quote(session.name, safe='')}"
    endpoint = endpoint_of(service, base_url, None if takes_logins(service, agent) else PLACEHOLDER_KEY, load=True)
    note_model(run, endpoint)
    for warning in edits_in_doubt(service, agent):
        log.warning("%s", warning)

    with in_background(service):
        environ = environ_for(job) | variant_env(settings.variant, agent, job.label)
        with wired(agent, endpoint, job.command, environ, temp=job.space.temp if job.space else None) as launch:
            describe(service.database, session)
            launch = confined(launch, job, agent)
            finished = run_child(launch.command, launch.environ, job.timeout_s)
        if job.sandbox:
            job.sandbox.lead_to(0)  # another program may take the proxy's port
            if finished.was_cut_short:  # what was ended is only the command that leads inside
                job.sandbox.end_commands()
        run.exit_code = finished.exit_code
        run.wall_ms = finished.wall_ms
        if job.sandbox is None or job.sandbox.shows_processes:
            run.peak_memory_bytes = finished.peak_memory_bytes
        run.timed_out_s = job.timeout_s if finished.timed_out else None
        describe(service.database, session)  # now, since whatever ends us from here on must not lose the result

    check_ended_by = None
    if job.check:
        checked = run_check(_check_of(job.check, job.space))
        check_ended_by = checked.ended_by
        run.check_passed = checked.passed
        run.interrupted_check = checked.ended_by is not None
        describe(service.database, session)
    player = service.player
    replay = player.report() if player else None
    return JobResult(session, run, service.database, service.recorder.health, replay, check_ended_by)


def _check_may_go_on(database: Database, name: str) -> None:
    """A run goes on with the session of its name, but the answers of a `whatif` are no conversation."""
    with suppress(StoreError):  # a failing store stops no run, and `describe` reports it
        earlier = Archive(database).session_named(name)
        if earlier and was_asked_again(earlier.tags):
            raise SettingsError(f"--session: '{name}' holds the answers of a whatif; choose another name")


def environ_for(job: Job) -> dict[str, str]:
    """The agent's environment, before it is wired."""
    environ = inherited(os.environ, _HOST)
    if job.home:
        environ = moved_into(job.home, environ)
    if job.sandbox:
        environ = harmless(environ) | {"HOME": str(job.home)}
    return environ | job.environ | (job.space.variables if job.space else {})


def confined(launch: Launch, job: Job, agent: Agent | None) -> Launch:
    """The launch inside the job's sandbox or wrap, if it has one."""
    if job.space and job.sandbox:
        return enclosed(job.sandbox, launch, agent, job.space.view(job.readable))
    return replace(launch, command=[*job.wrap, *launch.command])


def _own_service(settings: Settings, job: Job, agent: Agent | None) -> Service:
    own: dict[str, object] = {"host": _HOST, "port": 0, "access_token": None}
    confinement = None
    if job.sandbox:
        own["session"] = name = settings.session or fresh_name(new_id(), agent.name if agent else "run")
        confinement = Confinement(name, job.sandbox.walls.allows_network)
    # Unless the user says so, a named upstream never gets the agent's own key, whatever the agent sends.
    fallback_key = None if settings.forward_login else PLACEHOLDER_KEY
    return Service(settings.model_copy(update=own), fallback_key, for_a_run=True, confinement=confinement)


def _check_of(check: str, space: Workspace | None) -> Launch:
    if space and space.sandbox:
        return space.walled(["sh", "-c", check], View(space.work))
    return Launch([check], inherited(os.environ, _HOST))


def new_session(service: Service, job: Job, agent: Agent | None, folder: str) -> tuple[Session, Run]:
    """The session of a run, with every credential taken out of what the user typed."""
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
        variant=recorded_variant(service.settings.variant),
        run=Run(job.command, folder, home=str(job.home or Path.home()), check=job.check),
    )
    session = scrubbed_session(typed, [*service.secrets, *secrets_in_environment(os.environ)])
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
