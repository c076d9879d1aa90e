"""A `previous_response_id` chain costs the same on every turn."""

import threading

import pytest
from sqlalchemy import event

from proxy.app import Service
from proxy.base.settings import Settings
from proxy.relay.server.background import in_background
from tests.harness import Upstream


def ask(lab, service, previous):
    body = {"model": "m", "input": "Go on.", "previous_response_id": previous}
    return lab.http.post(f"{service.url}/s/chain/v1/responses", json=body).raise_for_status().json()["id"]


@pytest.mark.slow(keep=2)
@pytest.mark.parametrize(("dialect", "begins_elsewhere"), [("chat", False), ("responses", False), ("responses", True)])
@pytest.mark.parametrize("instances", [1, 2])
def test_a_late_turn_reads_no_more_from_the_store_than_an_early_one(
    lab, tmp_path, dialect, begins_elsewhere, instances
):
    with Upstream(dialect, lambda seen: "Fine.") as upstream:
        settings = Settings(db=str(tmp_path / "traces.db"), port=0, upstream=upstream.url, upstream_dialect=dialect)
        services, reads, previous = [Service(settings), Service(settings)], [], None

        def count(connection, cursor, statement, *rest):
            if "recorder" not in threading.current_thread().name:  # which checks stored requests when it is idle
                reads[-1] += statement.startswith(("SELECT", "WITH"))

        for service in services:
            event.listen(service.database.engine, "before_cursor_execute", count)
        if begins_elsewhere:
            previous = lab.http.post(f"{upstream.url}/v1/responses", json={"model": "m", "input": "Hi"}).json()["id"]
        with in_background(services[0]), in_background(services[1]):
            for turn in range(16):
                reads.append(0)
                previous = ask(lab, services[turn % instances], previous)
    assert len(upstream.model_calls[-1].assistant_texts) == 15 + begins_elsewhere
    assert max(reads[10:]) <= max(reads[4:8]) + 1  # a body's deltas are fetched in lots that grow fourfold
    assert instances == 1 or min(reads[10:]) > 0
