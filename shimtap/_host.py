"""The process in which the proxies of a test run live.

They have one of their own so that the tests' process imports nothing of theirs: the project under test may have its own
`proxy` package, other versions of settings and tables, and mocks of the clock or of HTTP.
"""

import json
import os
import subprocess
from contextlib import suppress
from typing import Any

from shimtap._location import command_for

_LAST_CALLS_S = 10


class HostError(Exception):
    """The message is for the user."""


class Host:
    """Starts the process, and calls the methods of `proxy.runner.fixture.FixtureProxy` in it."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            command_for("proxy.cli.plugin_host"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for pytest, which then closes our input
        )
        self._is_in_step = True  # each request has had its answer

    @property
    def is_usable(self) -> bool:
        return self._is_in_step and self._process.poll() is None

    def ask(self, method: str, **arguments: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        line = b""
        if self.is_usable:
            request = json.dumps({"method": method, "arguments": arguments}, default=os.fspath)
            self._is_in_step = False
            with suppress(BrokenPipeError):
                self._process.stdin.write(request.encode() + b"\n")
                self._process.stdin.flush()
                line = self._process.stdout.readline()
        if not line:
            raise HostError("the proxy's process has ended; its standard error says why")
        self._is_in_step = True
        answer = json.loads(line)
        if "error" in answer:
            raise HostError(answer["error"])
        return answer["result"]

    def close(self) -> None:
        try:
            self._process.communicate(timeout=_LAST_CALLS_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()
