"""The viewer's queries and the breaker's are the same SQL on both databases."""

from tests.analysis.toy_agent import laboratory
from tests.harness import Say
from tests.store.postgres import Postgres
from tests.web.example import record_example


def test_every_query_runs_on_postgres():
    with Postgres() as server, laboratory("--max-calls", 9, db=server.new_database()) as lab:

        def get(path):
            return lab.http.get(lab.proxy.url + path).raise_for_status()

        before = get("/api/pulse").json()
        record_example(lab, "example")
        assert get("/api/pulse").json() != before
        assert "The cart total is off" in get("/?outcome=ok&model=gpt-5&agent=toy&since=2020-01-01").text
        assert "No session matches" in get("/?tag=task%3Dx&agent=%00").text
        assert "<mark>Decimal</mark>" in get("/?q=decimal").text
        assert [version["purpose"] for version in get("/api/prompts").json()] == ["main", "main", "subagent", "title"]
        assert "The cached prefix first broke" in get("/sessions/example").text
        assert lab.agent("example").user("More").send(Say("No")).status_code == 400
        assert [summary["model_calls"] for summary in get("/api/sessions?outcome=failed").json()] == [10]
