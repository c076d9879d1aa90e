"""The proxy of one test, behind the pytest plugin. What goes in and comes out is JSON."""

import os
import textwrap
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

from proxy.agents import declare
from proxy.agents.launching import PLACEHOLDER_KEY
from proxy.app import Service
from proxy.base.errors import SettingsError
from proxy.base.records import new_id, request_slot
from proxy.base.settings import Settings, load_settings
from proxy.export.batch import Batch
from proxy.export.files import draft_of
from proxy.export.formats import format_named
from proxy.relay.server.background import in_background
from proxy.replay.report import ReplayReport, criteria_of, failed_on
from proxy.replay.report_text import report_lines
from proxy.reports.analysis.session.findings import ABOUT_A_VARIANT, findings
from proxy.runner.commands import agent_of
from proxy.runner.endpoint import endpoint_of, takes_logins
from proxy.runner.run import Job, describe, new_session, note_model
from proxy.runner.variant import edits_in_doubt, keys_left_out, variant_env, with_args
from proxy.runner.wiring import inherited, wired
from proxy.store.archive import Archive
from proxy.store.rope import RopeRecord
from shims.jsonio import parse_object
from shims.model import Json, Message

# These go before the user's own, which may be meant for other commands, or for a test's other modes.
_NO_FORK: Json = {"on_miss": "error", "on_drift": "serve"}
_RECORDING: Json = {"fail_on": [], "strict": False}


class FixtureProxy:
    """Listens from when it is made until `close`."""

    def __init__(self, db: str, name: str, replay: str | None, records: bool, settings: Json, folder: str) -> None:
        """`settings` are the test's own. Without `replay` every call is live."""
        self._settings = _settings_of(db, name, replay, records, settings)
        declare(self._settings.agents)
        self._service = Service(self._settings, fallback_key=PLACEHOLDER_KEY, spelt=_as_in_marker)
        self._running = ExitStack()
        self._running.callback(self._service.database.close)
        self._running.enter_context(in_background(self._service))
        self._wiring = ExitStack()

        self._job = Job([name])
        self._has_run_a_command = False
        self._locate(folder, os.environ)
        base_url = f"{self._service.url}/s/{quote(self._settings.session or '', safe='')}"
        key = None if takes_logins(self._service) else PLACEHOLDER_KEY
        self._endpoint = endpoint_of(self._service, base_url, key)

    def connection(self) -> Json:
        with wired(None, self._endpoint, self._job.command, inherited(os.environ, self._settings.host)) as launch:
            changed = {name: value for name, value in launch.environ.items() if os.environ.get(name) != value}
        return {"base_url": self._endpoint.base_url, "env": changed}

    def wire(self, command: list[str], agent: str | None, folder: str, environ: dict[str, str]) -> Json:
        """The launch that starts a command against this proxy. Its files last until `unwire`."""
        known, variant = agent_of(command, agent), self._settings.variant
        self._job = Job(with_args(command, variant, known), agent)
        self._has_run_a_command = True
        self._locate(folder, environ)
        environ = inherited(environ, self._settings.host) | variant_env(variant, known)
        launch = self._wiring.enter_context(wired(known, self._endpoint, self._job.command, environ, Path(folder)))
        return {"command": launch.command, "environ": launch.environ | {"PWD": folder}}

    def unwire(self) -> None:
        self._wiring.close()

    def calls(self) -> list[Json]:
        archive = Archive(self._service.database)
        session = archive.session_named(self._settings.session or "")
        calls = archive.calls(session) if session else []
        return [_described(record) for record in archive.records(calls) if record.call.kind == "generate"]

    def drift(self) -> list[Json]:
        differences = self._service.player.report().drift if self._service.player else []
        return [
            {"kind": each.place.kind, "call": each.call, "what": each.place.label, "diff": "\n".join(each.diff)}
            for each in differences
        ]

    def failure(self) -> str | None:
        """The report of a replay that fails its test."""
        if not self._service.player:
            return None
        report = self._service.player.report()
        failed = failed_on(criteria_of(self._settings), report, check_passed=None)
        return self._told(report, failed) if failed else None

    def warning(self) -> str | None:
        """The report of a replay that drifted, for a test that this does not fail."""
        if not self._service.player:
            return None
        report = self._service.player.report()
        if not report.drift:
            return None
        kinds = ",".join(dict.fromkeys(each.place.kind for each in report.drift))
        advice = f'Record it again, or make this a failure with @pytest.mark.shimtap(fail_on="{kinds}").'
        return f"{self._told(report, [])}\n{advice}"

    def variant_warnings(self) -> list[str]:
        """Where the test's variant did less than its file says."""
        variant, player = self._settings.variant, self._service.player
        if variant is None:
            return []
        texts = list(keys_left_out(variant, starts_agent=self._has_run_a_command))
        if player and not player.may_go_live:
            texts += edits_in_doubt(self._service)
        archive = Archive(self._service.database)
        if session := archive.session_named(self._settings.session or ""):
            texts += [finding.text for finding in findings(archive, session) if finding.kind in ABOUT_A_VARIANT]
        return [f"shimtap: {text}" for text in texts]

    def save(self, file: str) -> bool:
        """Write the recording, unless the one that was replayed still holds. Returns whether it did."""
        if self._service.player:
            report = self._service.player.report()
            if not (report.live or report.unused):
                return False
        job = self._job
        session, run = new_session(self._service, job, agent_of(job.command, job.agent), self._folder)
        run.home = self._home
        note_model(run, self._endpoint)
        describe(self._service.database, session)
        archive = Archive(self._service.database)
        batch = Batch(archive, [archive.session(session.name)], format_named("jsonl"), self._settings, masks=True)
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        with draft_of(Path(file)) as draft:
            batch.to_file(draft)
        return True

    def close(self) -> None:
        self._wiring.close()
        self._running.close()

    def _told(self, report: ReplayReport, failed: list[str]) -> str:
        lines = "\n".join(report_lines(self._settings, report, failed))
        return f"shimtap: {self._settings.replay}\n{textwrap.indent(lines, '  ')}"

    def _locate(self, folder: str, environ: Mapping[str, str]) -> None:
        self._folder = folder
        self._home = environ.get("HOME") or str(Path.home())
        if self._service.player:
            self._service.player.locate(folder, self._home)


def _as_in_marker(name: str) -> str:
    """The marker takes each setting under its own name."""
    return name


def _settings_of(db: str, name: str, replay: str | None, records: bool, own: Json) -> Settings:
    if unknown := own.keys() - Settings.model_fields.keys():
        raise SettingsError(f"the shimtap marker: there is no setting '{min(unknown)}'")
    if replay and records:
        mode = {**_RECORDING, "replay": replay, "on_miss": "live", "on_drift": "live"}
    elif replay:
        mode = {**_NO_FORK, "replay": replay}
    else:
        mode = {**_RECORDING, **_NO_FORK, "replay": "", "replay_failures": False, "diffs": False}
    private = {"db": db, "host": "127.0.0.1", "port": 0, "session": f"{name[:80]}-{new_id()[-8:]}"}
    return load_settings(spelt=_as_in_marker, **{**own, **mode, **private}).model_copy(update={"access_token": None})


def _described(record: RopeRecord) -> Json:
    call = record.call
    asked = bytes(record.bodies.get(request_slot(record.bodies), b""))
    reply = record.detail.reply.message if record.detail.reply else Message("assistant", [])
    return {
        "purpose": call.purpose,
        "source": call.source,
        "outcome": call.outcome,
        "status": call.status,
        "input_tokens": call.input_tokens,
        "output_tokens": call.output_tokens,
        "request": parse_object(asked.decode(errors="replace")) or {},
        "text": reply.text,
        "tool_calls": [(each.name, parse_object(each.arguments) or {}) for each in reply.calls],
    }
