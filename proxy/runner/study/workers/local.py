"""Workers on this machine. They record straight into the study's store."""

import pickle

from proxy.runner.study.order import Order
from proxy.runner.study.workers.errands import Errand, T, Workers, result_in
from shimtap._fork_server import Forked, ForkServer


class _LocalErrand(Errand[T]):
    def __init__(self, forked: Forked) -> None:
        self._forked = forked

    @property
    def has_ended(self) -> bool:
        return self._forked.ended.is_set()

    def stop(self) -> None:
        self._forked.stop()

    def result(self) -> T:
        self._forked.ended.wait()
        result: T = result_in(self._forked.answer)
        return result


class LocalWorkers(Workers):
    def __init__(self) -> None:
        self._server = ForkServer()

    @property
    def usual_jobs(self) -> int:
        return 1

    def start(self, order: Order[T]) -> Errand[T]:
        return _LocalErrand(self._server.start(pickle.dumps(order)))

    def ask_each_machine(self, order: Order[T]) -> T:
        return self.start(order).result()

    def close(self) -> None:
        self._server.close()
