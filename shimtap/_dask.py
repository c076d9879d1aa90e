"""What runs in a Dask worker's own process. It only hands each order of a study to a fork server on that machine."""

from distributed import Event, get_worker

from shimtap._fork_server import ForkServer

_LOOK_S = 1
_server = ForkServer()


def carry_out(order: bytes, stop_event: str) -> bytes:
    forked = _server.start(order)
    try:
        worker = get_worker()
        task, stop = worker.state.tasks[worker.get_current_task()], Event(stop_event)
        while not forked.ended.wait(_LOOK_S):
            if task.state == "cancelled" or stop.is_set():  # Dask cancels the tasks of a client that is gone
                forked.stop()
    finally:
        forked.stop()
    return forked.answer
