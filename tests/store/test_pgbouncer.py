"""The store behind a real PgBouncer."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from proxy.store.database import LOCK_WAIT_S, Database
from tests.harness import Proxy
from tests.harness.prompts import body_of, path_of
from tests.store.traffic import outcomes

CALLS = 40  # the driver would prepare a statement at its fifth use


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_two_instances_record_and_the_commands_work(postgres, mode):
    def call(number):
        proxy = (first, second)[number % 2]
        url = f"{proxy.url}/s/s{number % 4}{path_of('chat')}"
        return httpx.post(url, json=body_of("chat"), trust_env=False, timeout=30).status_code

    with postgres.behind_pgbouncer(mode) as location:
        first, second = (Proxy("--upstream", "offline", db=location) for _ in range(2))
        with first, second, ThreadPoolExecutor(4) as clients:
            assert set(clients.map(call, range(CALLS))) == {200}
        assert outcomes(location) == ["ok"] * CALLS
        assert first.json("show", "s1")["summary"]["model_calls"] == CALLS / 4
        pruned = first.cli("prune", "--session", "s1")
        assert pruned.returncode == 0, pruned.stderr
        assert len(outcomes(location)) == CALLS * 3 / 4


def test_every_transaction_waits_for_a_lock_only_so_long_and_leaves_no_setting_behind(postgres):
    with postgres.behind_pgbouncer("transaction") as location, closing(Database(location, create=True)) as database:
        for transaction in (database.reading, database.writing):
            with transaction() as connection:
                assert connection.exec_driver_sql("SHOW lock_timeout").scalar() == f"{LOCK_WAIT_S}s"
        with closing(database.engine.raw_connection()) as another_program:
            assert another_program.execute("SHOW lock_timeout").fetchone() == ("0",)


def test_the_users_own_options_still_reach_the_server(postgres):
    location = postgres.new_database() + "&options=-cwork_mem%3D7MB"
    with closing(Database(location, create=True)) as database, database.reading() as connection:
        assert connection.exec_driver_sql("SHOW work_mem").scalar() == "7MB"
