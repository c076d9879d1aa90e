"""`usage` and the filters, against sums worked out here from what the upstream said."""

import csv
import io
import os
import subprocess
from collections import Counter, defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from proxy.base.records import Run
from proxy.store import tables
from proxy.store.database import Database
from tests.analysis.stored import copy_session, with_facts
from tests.analysis.toy_agent import laboratory
from tests.commands import one_line_error
from tests.harness import Fail, Proxy, Say, Upstream, Usage
from tests.harness.prompts import body_of
from tests.store.fixtures import location, postgres  # noqa: F401
from tests.store.traffic import http

PRICES = {"SHIMTAP_PRICES": '{"dear": {"input": 3, "cached": 0.3, "output": 15}, "cheap": {"input": 1, "output": 2}}'}
RATES = {"dear": (3, 0.3, 15), "cheap": (1, 1, 2)}
# In New York, 8 March 2026 lasts 23 hours and 1 November 25. Times are UTC.
CALLS = [
    ("spring", "dear", "2026-03-08T04:59:59.999"),
    ("spring", "cheap", "2026-03-08T05:00:00"),
    ("spring", "dear", "2026-03-09T03:59:59"),
    ("spring", "dear", "2026-03-09T04:00:00"),
    ("autumn", "cheap", "2026-11-01T03:59:59"),
    ("autumn", "dear", "2026-11-01T04:00:00"),
    ("autumn", "cheap", "2026-11-01T18:14:59"),  # and in Kathmandu, midnight is at a quarter past
    ("autumn", "cheap", "2026-11-01T18:15:00"),
    ("last hour", "dear", "2026-11-02T04:30:00"),
    ("next day", "dear", "2026-11-02T05:00:00"),
]


def usage_of(number):
    return Usage(input=1000 + 137 * number, output=50 + 7 * number, cached=64 * number, reasoning=number)


def move(db, moments):
    """Gives the store's calls these times, in order."""
    calls, sessions = tables.calls, tables.sessions
    with closing(Database(str(db))) as database, database.writing() as connection:
        times = defaultdict(list)
        for row, moment in zip(connection.execute(calls.select().order_by(calls.c.id)).all(), moments, strict=True):
            times[row.session_id].append(at := round(moment.timestamp() * 1000))
            connection.execute(calls.update().where(calls.c.id == row.id).values(started_at=at))
        for key, own in times.items():
            connection.execute(sessions.update().where(sessions.c.id == key).values(started_at=own[0], last_at=own[-1]))


def expected(zone, key, wanted=lambda day, model: True):
    sums, sessions = defaultdict(Counter), defaultdict(set)
    for number, (session, model, moment) in enumerate(CALLS):
        day, used = datetime.fromisoformat(f"{moment}Z").astimezone(ZoneInfo(zone)).date(), usage_of(number)
        if wanted(str(day), model):
            fresh, cached, output = RATES[model]
            cost = ((used.input - used.cached) * fresh + used.cached * cached + used.output * output) / 1e6
            group = key(day, model, session)
            sessions[group].add(session)
            sums[group].update(model_calls=1, input_tokens=used.input, cached_tokens=used.cached, cost=cost)
            sums[group].update(output_tokens=used.output, total_tokens=used.input + used.output)
            sums[group].update(reasoning_tokens=used.reasoning)
    return {group: pytest.approx({**sums[group], "sessions": len(sessions[group])}) for group in sums}


def found(proxy, by, *filters):
    names = ("sessions", "model_calls", "cost")
    names += tuple(f"{kind}_tokens" for kind in ("input", "cached", "output", "reasoning", "total"))
    rows = proxy.json("usage", *(word for name in by for word in ("--by", name)), *filters)
    return {tuple(row[name] for name in by): {name: row[name] or 0 for name in names} for row in rows}


def test_calls_count_on_their_own_local_day_and_under_their_own_model(location):  # noqa: F811
    zone = "America/New_York"
    with laboratory(db=location, env=PRICES | {"TZ": zone}, fresh=True) as lab:
        for number, (session, model, _) in enumerate(CALLS):
            lab.agent(session, model=model).user(f"Call {number}").answer(usage=usage_of(number))
        move(location, [datetime.fromisoformat(f"{moment}Z") for _, _, moment in CALLS])
        proxy = lab.proxy

        def by_day(day, model, _):
            return str(day), model

        assert found(proxy, ["day", "model"]) == expected(zone, by_day)
        assert found(proxy, ["week", "month", "session"]) == expected(
            zone, lambda day, _, session: (str(day - timedelta(day.weekday())), f"{day:%Y-%m}", session)
        )
        for only in ("2026-03-08", "2026-11-01"):
            one_day = found(proxy, ["day", "model"], "--since", only, "--until", only, "--model", "dear")
            assert one_day == expected(zone, by_day, lambda day, model, only=only: (day, model) == (only, "dear"))
        listed = lab.get("/api/sessions", since="2026-11-01", until="2026-11-01").json()
        assert [row["session"] for row in listed] == ["last hour", "autumn"]

        proxy.env["TZ"] = "Asia/Kathmandu"  # what was kept holds in another zone
        assert found(proxy, ["day", "model"]) == expected("Asia/Kathmandu", by_day)


def test_replays_are_not_spent_and_what_has_no_price_is_named():
    with laboratory(env=PRICES) as lab:
        lab.agent("priced", model="cheap").user("Hi").answer(usage=Usage(1_000_000, 500_000))
        lab.agent("priced", model="cheap").user("Again").send(Fail(400))
        lab.agent("unpriced").user("Hi").answer(usage=Usage(700, 30))
        before = lab.proxy.json("usage", "--by", "agent")
        with laboratory("--replay", "priced", db=lab.proxy.db, env=PRICES) as again:
            again.agent("replayed", model="cheap").user("Hi").answer()
        [row] = lab.proxy.json("usage", "--by", "agent")
        assert [row] == before == lab.get("/api/usage", by="agent").json()
        assert (row["sessions"], row["model_calls"], row["total_tokens"]) == (2, 3, 1_500_730)
        assert (row["cost"], row["pricing"]["dollars"], row["unpriced_models"]) == (None, 2, ["toy-model"])

        table = lab.proxy.cli("usage", "--by", "model").stdout
        assert all(words in table for words in ("$2.00 (part)", "to toy-model is unknown", "replay spends nothing"))
        assert "| cheap | 1 | 2 | 1,000,000 |" in lab.proxy.cli("usage", "--by", "model", "--format", "markdown").stdout
        lines = csv.DictReader(io.StringIO(lab.proxy.cli("usage", "--by", "model", "--format", "csv").stdout))
        assert [(line["model"], line["cost"]) for line in lines] == [("cheap", "2.0"), ("toy-model", "")]
        [priced] = lab.proxy.json("usage", "--by", "agent", "--price-as", "cheap")
        assert priced["cost"] == pytest.approx(2.00076)


def test_what_a_subscription_paid_is_told_from_the_rest():
    def first_with_a_login(records):
        with_facts(login="subscription")(records[:1])

    with laboratory(env=PRICES) as lab:
        for tokens in (3_000_000, 1_000_000):
            lab.agent("keyed", model="cheap").user("Hi").answer(usage=Usage(tokens, 0))
        copy_session(lab, "keyed", "mixed", first_with_a_login)
        table = lab.proxy.cli("usage").stdout
    assert "$8.00 (API)" in table and "paid for $3.00 of the total" in table and "other calls cost $5.00" in table


def test_a_fallback_and_a_whatif_count_under_their_own_models_and_an_import_counts_once(location, tmp_path):  # noqa: F811
    def spent():
        return {(row["session"], row["model"]): row["cost"] for row in proxy.json("usage", *by)}

    by, config, file = ["--by", "session", "--by", "model"], tmp_path / "config.toml", tmp_path / "old.jsonl"
    with Upstream("chat", [Fail(503)]) as down, Upstream("chat", lambda seen: Say("Hi", usage=Usage(10**6, 0))) as up:
        config.write_text(
            f'[upstreams.a]\nurl = "{down.url}"\nfallbacks = [{{ upstream = "b", model = "cheap" }}]\n'
            f'[upstreams.b]\nurl = "{up.url}"\n'
        )
        with Proxy("--config", config, "--upstream", "a", db=location, env=PRICES) as proxy:
            http.post(f"{proxy.url}/s/old/v1/chat/completions", json=body_of("chat")).raise_for_status()
        proxy.json("whatif", "old", "--upstream", up.url, "--model", "dear", "--yes", "--session", "asked")
    assert spent() == {("old", "cheap"): 1, ("asked", "dear"): 3}
    for command in (["rename", "old", "new"], ["export", "new", "-o", file], ["import", file]):
        assert proxy.cli(*command).returncode == 0
    assert spent() == {("new", "cheap"): 1, ("asked", "dear"): 3}
    assert proxy.cli("prune", "--session", "new").returncode == 0
    assert spent() == {("asked", "dear"): 3}
    assert proxy.cli("import", file).returncode == 0
    assert spent() == {("new", "cheap"): 1, ("asked", "dear"): 3}


def test_a_variant_has_its_row_outside_a_study_too(tmp_path):
    (tmp_path / "lean.toml").write_text('append_system = "Be brief."')
    with laboratory() as lab:
        lab.agent("plain").user("Hi").answer(usage=Usage(700, 0))
        with laboratory("--variant", tmp_path / "lean.toml", db=lab.proxy.db) as changed:
            changed.agent("changed").user("Hi").answer(usage=Usage(500, 0))
        copy_session(lab, "plain", "in a study", tags={"variant": "baseline"})
        tokens = {row["variant"]: row["input_tokens"] for row in lab.proxy.json("usage", "--by", "variant")}
    assert tokens == {None: 700, "lean": 500, "baseline": 700}


def test_with_no_option_it_is_the_last_days():
    with laboratory() as lab:
        for name in ("old", "recent"):
            lab.agent(name).user(name).answer()
        move(lab.proxy.db, [datetime.now(UTC) - timedelta(days) for days in (20, 3)])
        counts = [
            len(lab.proxy.json("usage", *options))
            for options in ([], ["--by", "day"], ["--since", "today"], ["--since", "3w"], ["--until", "7d"])
        ]
        assert counts == [1, 2, 0, 2, 1]
        assert "'soon' is not a day" in one_line_error(lab.proxy.cli("usage", "--since", "soon"))
        assert "is after --until" in one_line_error(lab.proxy.cli("sessions", "--since", "today", "--until", "2d"))
        assert "has a tag 'team'" in one_line_error(lab.proxy.cli("usage", "--by", "team"))


def test_filters_choose_the_same_sessions_everywhere():
    with laboratory() as lab:
        codex = lab.agent("told", user_agent="codex_exec/0.1.0")
        codex.user("<environment_context>\n<cwd>/src/shop/api</cwd>\n</environment_context>").user("Hi").answer()
        lab.agent("plain", model="other").user("The walrus is late").answer()
        copy_session(lab, "plain", "ran", run=Run(["x"], "/src/shop"), tags={"team": "a", "cost": "x"})
        copy_session(lab, "plain", "beside", run=Run(["x"], "/src/shop-2"), tags={"team": "b"})
        for name, value, sessions in (
            ("folder", "/src/shop/", {"told", "ran"}),
            ("agent", "codex", {"told"}),
            ("model", "other", {"plain", "ran", "beside"}),
            ("tag", "team=b", {"beside"}),
        ):
            for rows in (
                lab.proxy.json("sessions", f"--{name}", value),
                lab.proxy.json("usage", f"--{name}", value, "--by", "session"),
                lab.get("/api/sessions", **{name: value}).json(),
            ):
                assert {row["session"] for row in rows} == sessions
        rows = lab.proxy.json("usage", "--by", "folder", "--by", "team", "--by", "cost", "--folder", "/src")
        assert {(row["folder"], row["team"], row["tag:cost"]) for row in rows} == {
            ("/src/shop/api", None, None),
            ("/src/shop", "a", "x"),
            ("/src/shop-2", "b", None),
        }
        [_, line] = lab.proxy.cli("sessions", "--search", "late WALRUS", "--tag", "team=a").stdout.splitlines()
        assert line.startswith("ran ") and line.endswith("call 1, user: The walrus is late")


def test_a_studys_runs_do_not_crowd_out_the_rest():
    with laboratory() as lab:
        lab.agent("mine").user("Hi").answer()
        for number in range(8):
            copy_session(lab, "mine", f"run-{number}", tags={"study": "big"}, last_at=2 * 10**12 + number)
        listed = lab.proxy.cli("sessions", "--limit", 6)
        names = [line.split()[0] for line in listed.stdout.splitlines()[1:]]
        assert names == ["run-7", "run-6", "run-5", "run-4", "run-3", "mine"]
        assert "Study big has 3 earlier runs" in listed.stderr
        assert len(lab.proxy.json("sessions")) == len(lab.get("/api/sessions").json()) == 9
        assert all("run-0" in lab.proxy.cli("sessions", *more).stdout for more in (["--all"], ["--tag", "study=big"]))
        assert "run-0" not in lab.get("/").text and "run-0" in lab.get("/", tag="study=big").text


def test_an_empty_store():
    proxy = Proxy()
    assert proxy.json("usage") == []
    assert f"shimtap run --db {proxy.db} " in proxy.cli("sessions").stderr


def test_a_tag_of_other_days_groups_today_too_and_the_totals_mark_is_explained():
    with Upstream("chat", lambda seen: "Hi") as upstream, Proxy("--upstream", upstream.url, env=PRICES) as proxy:
        for session, model in [("old", "dear"), ("priced", "dear"), ("unpriced", "mystery")]:
            http.post(f"{proxy.url}/s/{session}/v1/chat/completions", json=body_of("chat", model, False))
    move(proxy.db, [datetime.now(UTC) - timedelta(days) for days in (9, 0, 0)])
    proxy.cli("tag", "old", "team=a", "model=b")

    [row] = proxy.json("usage", "--since", "2d", "--by", "team")
    assert (row["team"], row["sessions"]) == (None, 2)
    assert one_line_error(proxy.cli("usage", "--by", "taem")).endswith("variant, tag:model, team")
    assert "Cost marked (part)" in proxy.cli("usage", "--by", "model").stdout


def test_the_offline_stand_in_leaves_no_tokens_uncounted():
    with Proxy("--upstream", "offline") as proxy:
        http.post(f"{proxy.url}/v1/chat/completions", json=body_of("chat", "m", False))
    [row] = proxy.json("usage")
    assert (row["model_calls"], row["incomplete_calls"], row["cost"]) == (1, 0, 0)


def test_a_reader_that_has_gone_is_no_error():
    """As in `shimtap usage | head`. So short a table is not written until the command ends."""
    with laboratory() as lab:
        lab.agent("short").user("Hi").answer()
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as unread:
        command = [*lab.proxy.program, "usage", "--db", lab.proxy.db]
        env = lab.proxy.env | {"PYTHONUNBUFFERED": ""}
        done = subprocess.run(command, stdout=unread, stderr=subprocess.PIPE, env=env, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
