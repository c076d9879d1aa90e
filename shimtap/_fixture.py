"""What a test gets."""

import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from shimtap._host import Host


class ShimtapWarning(UserWarning):
    """A test has passed on less than its author may think, as when its replay drifted or has no token counts."""


@dataclass(frozen=True, kw_only=True)
class Call:
    """One model call that the test caused."""

    purpose: str  # "main", "subagent", or that of a side call, such as "title"
    source: Literal["replay", "live", "offline", "local"]  # local: a miss, or an injected fault
    outcome: Literal["ok", "error", "cut", "cancelled", "pending", "interrupted"]
    status: int | None
    input_tokens: int | None
    output_tokens: int | None
    request: dict[str, Any]  # the JSON that the client sent
    text: str  # of the reply
    tool_calls: list[tuple[str, dict[str, Any]]]  # in the reply: each one's name and arguments


@dataclass(frozen=True, kw_only=True)
class Drift:
    """A difference between a request and the recorded one, which did not stop it from being answered."""

    kind: Literal["results", "context", "prompt", "tools"]
    call: int  # of the recording
    what: str
    diff: str


class Shimtap:
    """One test's proxy. It answers from the test's recording, or makes that recording."""

    base_url: str  # with no /v1
    env: dict[str, str]  # the variables that point the vendors' SDKs at it; they are set while the test runs

    def __init__(self, host: Host, base_url: str, env: dict[str, str], folder: Path) -> None:
        self._host = host
        self._folder = folder
        self.base_url = base_url
        self.env = env

    @property
    def calls(self) -> list[Call]:
        """The calls so far, in the order in which they began."""
        found = self._host.ask("calls")
        return [Call(**call | {"tool_calls": list(map(tuple, call["tool_calls"]))}) for call in found]

    @property
    def total_tokens(self) -> int:
        """Input and output of all calls so far. A replayed call has the counts that were recorded."""
        calls = self.calls
        answered = [call for call in calls if call.outcome == "ok"]
        if uncounted := sum(not (call.input_tokens or call.output_tokens) for call in answered):
            warnings.warn(
                f"shimtap: total_tokens counts 0 for {uncounted} of {len(answered)} answered calls, so a budget "
                "on it may never fail. A script's turns have no token counts; a recording of a real model has.",
                ShimtapWarning,
                stacklevel=2,
            )
        return sum((call.input_tokens or 0) + (call.output_tokens or 0) for call in calls)

    @property
    def drift(self) -> list[Drift]:
        return [Drift(**drift) for drift in self._host.ask("drift")]

    def run(
        self,
        command: Sequence[str | os.PathLike[str]],
        *,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        input: str = "",
        timeout: float | None = None,
        agent: str | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Run an agent, or any command, against this proxy, as `shimtap run` would.

        `cwd` defaults to the test's `tmp_path` if it has one. `env` is the whole environment, as in `subprocess`.
        `agent` names the agent that a script starts.
        """
        if isinstance(command, str) or not command:
            raise TypeError('the command must be a list of words, such as ["claude", "-p", "fix the test"]')
        folder = Path(cwd or self._folder).resolve()
        environ = self._without_own(os.environ if env is None else env)
        launch = self._host.ask("wire", command=list(command), agent=agent, folder=folder, environ=environ)
        try:
            return _run(launch["command"], folder, launch["environ"], input, timeout)
        finally:
            self._host.ask("unwire")

    def _without_own(self, environ: Mapping[str, str]) -> dict[str, str]:
        """An agent's launcher would take our variables for the user's choices."""
        own = {(name, value) for name, value in self.env.items() if name.lower() != "no_proxy"}
        return dict(environ.items() - own)


def _run(
    command: list[str], folder: Path, environ: dict[str, str], typed: str, timeout: float | None
) -> subprocess.CompletedProcess[str]:
    """Like `subprocess.run`, but what the command started ends with it."""
    import tempfile

    # Files, since a process that the command left behind would keep a pipe open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        process = subprocess.Popen(
            command, cwd=folder, env=environ, stdin=subprocess.PIPE, stdout=out, stderr=err, start_new_session=True
        )
        try:
            process.communicate(typed.encode(), timeout)
        finally:
            _kill_group(process)
            out.seek(0)
            err.seek(0)
            stdout = out.read().decode(errors="replace")
            stderr = err.read().decode(errors="replace")
            sys.stdout.write(stdout)  # pytest shows these if the test fails
            sys.stderr.write(stderr)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
