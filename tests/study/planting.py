"""Studies whose verdicts are made up, and whose calls go through a real proxy."""

import httpx
from msgspec.structs import replace

from proxy.base.records import Run, Session, new_id, now_ms
from proxy.store.runs import record_run
from proxy.store.studies import Queue


def plant_run(proxy, database, study, slot, requests, state="passed", *, reason="", flags=(), **run):
    """Makes the waiting trial of a slot, with these chat requests."""
    queue = Queue(database, study)
    [trial] = [each for each in queue.trials() if each.slot == slot and each.state == "waiting"]
    trial = replace(trial, session=f"{study}-{new_id()}", version="1.0")
    assert queue.claim(trial)
    for body in requests:
        url = f"{proxy.url}/s/{trial.session}/v1/chat/completions"
        httpx.post(url, json={"model": trial.model, **body}, timeout=60)
    made = Run(["toy", trial.model], "/", exit_code=0, wall_ms=1000, verdict=state)
    about = {"named_by": "user", "started_at": now_ms(), "last_at": 0, "tags": {"study": study, "box": "ci"}}
    record_run(database, Session(id=new_id(), name=trial.session, run=replace(made, **run), **about))
    queue.settle(trial, state, reason, flags)
