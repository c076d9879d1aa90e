"""The process that the pytest plugin starts. It takes a request on each line of its input, and ends with that input."""

import json
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from proxy.base.errors import ShimtapError
from proxy.cli.process import allow_many_connections, tune_for_serving
from proxy.relay.server.call_log import log_to_stderr
from proxy.runner.fixture import FixtureProxy


class _Host:
    """Holds the proxy of the test that is running. All of them share a store, as making one takes time."""

    def __init__(self, db: str) -> None:
        self._db = db
        self._closing = ThreadPoolExecutor(32)  # a proxy takes a moment to stop, which the next test need not wait for
        self._proxy: FixtureProxy | None = None

    def answer(self, method: str, arguments: dict[str, Any]) -> dict[str, Any]:
        own: dict[str, Callable[..., Any]] = {"begin": self.begin, "end": self.end}
        try:
            return {"result": (own.get(method) or getattr(self._current(), method))(**arguments)}
        except (ShimtapError, OSError) as error:
            return {"error": str(error)}

    def begin(self, environ: dict[str, str], **test: Any) -> dict[str, Any]:
        self.end()
        os.environ.clear()  # settings and keys are those that this test has
        os.environ.update(environ)
        self._proxy = FixtureProxy(self._db, **test)
        return self._proxy.connection()

    def end(self) -> None:
        if self._proxy:
            self._closing.submit(self._proxy.close)
        self._proxy = None

    def close(self) -> None:
        self.end()
        self._closing.shutdown()

    def _current(self) -> FixtureProxy:
        if self._proxy is None:
            raise ShimtapError("the fixture was used after its test had ended")
        return self._proxy


def main() -> None:
    log_to_stderr(logging.WARNING)
    allow_many_connections()
    tune_for_serving()
    answers, sys.stdout = sys.stdout, sys.stderr
    scratch = tempfile.TemporaryDirectory(prefix="shimtap-", ignore_cleanup_errors=True)
    with scratch as folder, closing(_Host(os.path.join(folder, "traces.db"))) as host:
        for line in sys.stdin.buffer:
            print(json.dumps(host.answer(**json.loads(line))), file=answers, flush=True)
