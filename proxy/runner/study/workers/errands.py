"""What a study needs of its workers, wherever they are."""

import pickle
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from proxy.base.errors import ShimtapError
from proxy.runner.study.order import Order

T = TypeVar("T")

_TICK_S = 0.01


class Errand(ABC, Generic[T]):
    """An order that has been handed to a worker."""

    @property
    @abstractmethod
    def has_ended(self) -> bool: ...

    @abstractmethod
    def stop(self) -> None:
        """Have the order end soon. It still has a result."""

    @abstractmethod
    def result(self) -> T:
        """Wait for the order's result. Raises `ShimtapError` if the order did, or if its worker was lost."""


class Workers(ABC):
    @property
    @abstractmethod
    def usual_jobs(self) -> int:
        """How many orders go at a time, unless the user says."""

    @abstractmethod
    def start(self, order: Order[T]) -> Errand[T]: ...

    @abstractmethod
    def ask_each_machine(self, order: Order[T]) -> T:
        """Carry the order out on every machine. Raises unless all give the same result."""

    @abstractmethod
    def close(self) -> None:
        """Stops all that is under way."""

    def results(self, orders: Iterable[Order[T]], jobs: int | None) -> Iterator[T]:
        """The orders' results, in their order. A slow one does not keep the next from starting."""
        waiting, jobs = deque(orders), jobs or self.usual_jobs
        started: deque[Errand[T]] = deque()
        while waiting or started:
            if started and started[0].has_ended:
                yield started.popleft().result()
            elif waiting and sum(not errand.has_ended for errand in started) < jobs:
                started.append(self.start(waiting.popleft()))
            else:
                time.sleep(_TICK_S)


def result_in(answer: bytes) -> Any:
    """The result in the fork server's answer. Raises if that is an error, or empty."""
    if not answer:
        raise ShimtapError("its worker was killed")
    result = pickle.loads(answer)
    if isinstance(result, ShimtapError):
        raise result
    return result
