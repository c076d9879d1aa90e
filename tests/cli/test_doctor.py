import itertools
import json

import pytest

from tests.commands import User, one_line_error
from tests.harness import DIALECTS, Fail, Say, Upstream


def healthy(seen):
    if seen.tools and not seen.calls:
        return Say(calls=[("get_weather", {"city": "Oslo"})], reasoning="Look it up.")
    return "Millbrook lies by a river."


def examine(tmp_path, url, *args):
    done = User(tmp_path)("doctor", "--upstream", url, *args, "--json")
    return done.returncode, {check["check"]: check for check in json.loads(done.stdout)}


@pytest.mark.slow(keep=2)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_healthy_upstream_passes_every_check(tmp_path, dialect):
    with Upstream(dialect, healthy) as upstream:
        code, checks = examine(tmp_path, upstream.url, "--upstream-dialect", dialect)
    assert (code, upstream.refusals) == (0, [])
    assert [check["verdict"] for check in checks.values()] == ["ok"] * 7


def test_each_weakness_is_named_with_advice(tmp_path):
    numbers = itertools.count()

    def weak(seen):
        if "seed" in seen.sampling:
            return Fail(400, 'Unknown name "seed": Cannot find field.')
        return Say(f"Town number {next(numbers)}", usage=None)

    with Upstream("chat", weak) as upstream:
        code, checks = examine(tmp_path, upstream.url, "--model", "m")
    found = {name: check["verdict"] for name, check in checks.items() if check["advice"]}
    warnings = dict.fromkeys(("usage", "forced decoding", "repeats itself"), "warning")
    assert (code, found) == (1, {"tool round trip": "failed", **warnings})
    assert checks["forced decoding"]["detail"] == "takes temperature=0, top_p=1; refuses seed"


def test_a_missing_key_and_a_dead_server_are_told_apart(tmp_path):
    with Upstream("chat", healthy, key="right") as upstream:
        code, checks = examine(tmp_path / "a", upstream.url, "--model", "m")
    assert (code, checks["reachable"]["verdict"]) == (1, "ok")
    assert "SHIMTAP_UPSTREAM_KEY" in checks["key"]["advice"]
    code, checks = examine(tmp_path / "b", "http://127.0.0.1:9")
    assert (code, list(checks), checks["reachable"]["verdict"]) == (1, ["reachable"], "failed")


def test_there_must_be_an_upstream(tmp_path):
    assert "no upstream to check" in one_line_error(User(tmp_path)("doctor"))
    assert "'offline' asks no model" in one_line_error(User(tmp_path / "b")("doctor", "--upstream", "offline"))
