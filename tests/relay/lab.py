"""One proxy in front of a scripted upstream of each dialect. The end of the model's name picks the upstream."""

import itertools
import time
from contextlib import ExitStack
from functools import lru_cache

import httpx

from proxy.base.errors import NotFound
from proxy.store.archive import Archive
from proxy.store.database import Database
from tests.harness import DIALECTS, Proxy, Upstream
from tests.harness.prompts import body_of, key_header, path_of

ROUTES = [(client, upstream) for client in DIALECTS for upstream in DIALECTS]
CROSSINGS = [(client, upstream) for client, upstream in ROUTES if client != upstream]

_numbers = itertools.count()


class Lab:
    def __init__(self, *serve_args, env=None):
        self.upstreams = {dialect: Upstream(dialect) for dialect in DIALECTS}
        self.proxy = Proxy(*serve_args, env=env)
        self._stack = ExitStack()

    def __enter__(self):
        config = self.proxy.folder / "lab.toml"
        with config.open("w") as file:
            for dialect, upstream in self.upstreams.items():
                url = self._stack.enter_context(upstream).url
                file.write(f'[upstreams.{dialect}]\nurl = "{url}"\ndialect = "{dialect}"\n')
                file.write(f'[[routes]]\nmodel = "*.{dialect}"\nupstream = "{dialect}"\n')
            file.write('[[routes]]\nmodel = "*"\nupstream = "offline"\n')
        self.proxy.args += ["--config", str(config)]
        self._stack.enter_context(self.proxy)
        self.http = self._stack.enter_context(httpx.Client(trust_env=False, timeout=30))
        return self.afresh()

    def __exit__(self, *exception):
        self._stack.close()

    def afresh(self):
        """A new session, and new model names, so that nothing learnt in one test reaches the next."""
        self.session = f"test-{next(_numbers)}-x"
        for dialect, upstream in self.upstreams.items():
            self.script(dialect).strict = True
            upstream.requests.clear()
            upstream.refusals.clear()
        return self

    def restart(self):
        self.proxy.__exit__()
        self.proxy.__enter__()

    def script(self, dialect, *replies):
        upstream = self.upstreams[dialect]
        upstream.script = replies[0] if replies and callable(replies[0]) else list(replies)
        return upstream

    def model(self, upstream):
        return f"{self.session}.{upstream}"

    def url(self, path):
        return f"{self.proxy.url}/s/{self.session}{path}"

    def request(self, client, upstream, stream=False, headers=None, **fields):
        model = self.model(upstream)
        headers = key_header(client, "dummy") | (headers or {})
        body = body_of(client, model, stream) | fields
        return self.http.build_request("POST", self.url(path_of(client, model, stream)), json=body, headers=headers)

    def post(self, *args, **options):
        return self.http.send(self.request(*args, **options))

    def records(self, session=None, count=1):
        return recorded(self.proxy, session or self.session, count)

    @property
    def record(self):
        return self.records()[-1]


@lru_cache(maxsize=2)
def archive_of(proxy):
    return Archive(Database(str(proxy.db)))


def recorded(proxy, session="last", count=1):
    """A session's calls, once so many have ended. A call whose client hung up is written a moment later."""
    archive, deadline = archive_of(proxy), time.monotonic() + 10
    while True:
        try:
            calls = archive.calls(archive.session(session))
        except NotFound:
            calls = []
        if sum(call.outcome != "pending" for call in calls) >= count:
            return [archive.record(call) for call in calls]
        assert time.monotonic() < deadline, f"only these calls were recorded: {calls}"
        time.sleep(0.02)


def notes_of(record):
    return "\n".join(map(str, record.detail.notes))
