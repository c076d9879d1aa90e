"""The pytest plugin: an option, a marker and a fixture. Nothing starts until a test takes the fixture."""

import os
import re
import warnings
import zlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from shimtap._fixture import Shimtap, ShimtapWarning
from shimtap._host import Host, HostError

_RECORD = (
    "Which recordings to make: none (the default), once (those that are missing), all, "
    "or changed (each from the first request that differs). Alone, it means all."
)
_MARKER = (
    "shimtap(file=None, **settings): the recording or script that the shimtap fixture plays, and its proxy's settings"
)
_LONGEST_NAME = 150


@dataclass(frozen=True)
class _Plan:
    """What one test does with its file."""

    file: Path
    replays: bool
    records: bool


_HOST: "pytest.StashKey[Host]" = pytest.StashKey()
_PLAN: "pytest.StashKey[_Plan]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    choices = ("none", "once", "changed", "all")
    group = parser.getgroup("shimtap")
    group.addoption("--shimtap-record", nargs="?", choices=choices, const="all", default="none", help=_RECORD)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _MARKER)


def pytest_unconfigure(config: pytest.Config) -> None:
    if _HOST in config.stash:
        config.stash[_HOST].close()


@pytest.fixture
def shimtap(request: pytest.FixtureRequest) -> Iterator[Shimtap]:
    """A proxy that replays the recording named after this test, or makes it with --shimtap-record."""
    item: pytest.Item = request.node
    file, settings = _marked(item)
    plan = _plan(file or _file_of(item), request.config.getoption("shimtap_record"))
    folder = Path.cwd()
    if "tmp_path" in request.fixturenames:
        folder = request.getfixturevalue("tmp_path").resolve()
    host = _host(request.config)
    try:
        proxy = host.ask(
            "begin",
            name=item.name,
            replay=plan.file if plan.replays else None,
            records=plan.records,
            settings=settings,
            folder=folder,
            environ=dict(os.environ),
        )
    except HostError as error:
        raise pytest.fail.Exception(f"shimtap: {error}", pytrace=False) from None
    item.stash[_PLAN] = plan
    with pytest.MonkeyPatch.context() as patch:
        for name, value in proxy["env"].items():
            patch.setenv(name, value)
        yield Shimtap(host, proxy["base_url"], proxy["env"], folder)
    if host.is_usable:
        host.ask("end")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    """The verdict belongs to the test itself: in the fixture's teardown it would be an error beside a pass."""
    outcome = yield
    if _PLAN not in item.stash:
        return
    plan, host = item.stash[_PLAN], item.config.stash[_HOST]
    error = outcome.excinfo[1] if outcome.excinfo else None
    try:
        failure = host.ask("failure")
        was_saved = plan.records and not (failure or error) and host.ask("save", file=plan.file)
        if not (failure or was_saved) and (drift := host.ask("warning")):
            _warn(item, drift)
        for text in host.ask("variant_warnings"):
            _warn(item, text)
    except ShimtapWarning as warning:  # the user's filters have made it an error
        failure = str(warning)
    except HostError as problem:
        failure = f"shimtap: {problem}"
    if error and failure:
        error.add_note(failure)
    elif failure:
        outcome.force_exception(pytest.fail.Exception(failure, pytrace=False))
    elif error and plan.records:
        error.add_note(f"shimtap: {plan.file.name} was not written, since the test did not pass")


def _warn(item: pytest.Item, text: str) -> None:
    """Warn at the test's own line, so that pytest lists the warning there."""
    line = item.reportinfo()[1] or 0
    warnings.warn_explicit(text, ShimtapWarning, str(item.path), line + 1)


def _host(config: pytest.Config) -> Host:
    host = config.stash.get(_HOST, None)
    if host and host.is_usable:
        return host
    if host:
        host.close()
    config.stash[_HOST] = Host()
    return config.stash[_HOST]


def _marked(item: pytest.Item) -> tuple[Path | None, dict[str, Any]]:
    """The file and the settings that the markers give. A test's own go before those of its class and module."""
    file = None
    settings: dict[str, Any] = {}
    for marker in item.iter_markers("shimtap"):
        own = dict(marker.kwargs)
        named = own.pop("file", marker.args[0] if marker.args else None)
        if named and not file:
            file = item.path.parent / named
        if own.get("variant"):
            own["variant"] = item.path.parent / own["variant"]
        settings = own | settings
    return file, settings


def _file_of(item: pytest.Item) -> Path:
    """recordings/MODULE/TEST.jsonl beside the test's file, or a script of that name."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    name = ".".join([*classes, item.name])
    safe = re.sub(r"[^\w.,=+\[\]-]", "_", name)[:_LONGEST_NAME]
    if safe != name:  # two parameters must not share a file
        safe += f"-{zlib.crc32(name.encode(errors='replace')):08x}"
    folder = item.path.parent / "recordings" / item.path.stem
    script = folder / f"{safe}.toml"
    return script if script.exists() else folder / f"{safe}.jsonl"


def _plan(file: Path, mode: str) -> _Plan:
    if file.suffix.lower() == ".toml":  # a person wrote it, so it is never recorded over
        return _Plan(file, replays=True, records=False)
    if mode == "none" and not file.exists():
        how = "run pytest with --shimtap-record=once to make it, or write a .toml script of that name"
        pytest.fail(f"shimtap: there is no recording {file}; {how}", pytrace=False)
    if mode == "all" or not file.exists():
        return _Plan(file, replays=False, records=True)
    return _Plan(file, replays=True, records=mode == "changed")
