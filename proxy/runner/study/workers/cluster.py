"""Workers on a Dask cluster. Dask itself gives the orders of a lost worker to another."""

import logging
import pickle
import secrets
import sys
from concurrent.futures import CancelledError
from typing import Any

from distributed import Client, Event, Future, KilledWorker

from proxy.base.errors import SettingsError, ShimtapError
from proxy.base.terminal import one_line
from proxy.runner.study.order import Order
from proxy.runner.study.workers.errands import Errand, T, Workers, result_in
from proxy.runner.study.workers.parcel import Returned, packed
from shimtap._dask import carry_out

_CONNECTING_S = 10
_LEAVING_S = 30  # for an order that has been told to stop


class _ClusterErrand(Errand[T]):
    def __init__(self, client: Client, order: Order[T], **placing: Any) -> None:
        name = f"shimtap-{secrets.token_hex(8)}"
        self._db = order.plan.settings.db
        self._stop = Event(name, client)
        self._is_stopped = False
        self._future: Future[bytes] = client.submit(carry_out, pickle.dumps(packed(order)), name, key=name, **placing)

    @property
    def has_ended(self) -> bool:
        return bool(self._future.done())

    def stop(self) -> None:
        client, key = self._future.client, self._future.key
        if self._is_stopped or self.has_ended or client.status != "running":
            return
        self._is_stopped = True
        if client.call_stack(keys=[key]):
            self._stop.set()
        else:  # it waits for a worker, and has nothing to bring back
            self._future.cancel()

    def result(self) -> T:
        try:
            answer = self._future.result(_LEAVING_S if self._is_stopped else None)
        except KilledWorker:
            raise ShimtapError("each worker that took it was lost") from None
        except (CancelledError, TimeoutError):
            raise ShimtapError("the cluster gave no result") from None
        except Exception as error:
            raise ShimtapError(f"the cluster failed: {one_line(repr(error))}") from None
        returned: Returned[T] = result_in(answer)
        returned.store_in(self._db)
        return returned.result


class ClusterWorkers(Workers):
    def __init__(self, address: str) -> None:
        for name in ("distributed", "distributed.client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)  # we say what went wrong, once
        try:
            self._client = Client(address, timeout=_CONNECTING_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SettingsError(f"--cluster: no Dask scheduler answers at {address}: {one_line(str(error))}") from None

    @property
    def usual_jobs(self) -> int:
        return max(1, sum(self._threads().values()))

    def start(self, order: Order[T]) -> Errand[T]:
        self._check_connected()
        return _ClusterErrand(self._client, order)

    def ask_each_machine(self, order: Order[T]) -> T:
        """Ask the workers that are connected, or else the first that comes: a cluster may start them on demand."""
        addresses = list(self._threads())
        if not addresses:
            print("shimtap: waiting for the cluster's first worker", file=sys.stderr)
            return self.start(order).result()
        errands = [_ClusterErrand(self._client, order, workers=[each], allow_other_workers=True) for each in addresses]
        results = []
        for address, errand in zip(addresses, errands, strict=True):
            try:
                results.append(errand.result())
            except ShimtapError as error:
                raise SettingsError(f"on the worker {address}: {error}") from None
            if results[-1] != results[0]:
                what = "an agent's version, an agent's script or the sandbox"
                raise SettingsError(f"the workers {addresses[0]} and {address} differ in {what}")
        return results[0]

    def close(self) -> None:
        self._client.close()

    def _threads(self) -> dict[str, int]:
        self._check_connected()
        try:
            return dict(self._client.nthreads())
        except OSError:
            raise ShimtapError("the cluster's scheduler is gone") from None

    def _check_connected(self) -> None:
        if self._client.status != "running":
            raise ShimtapError("the cluster's scheduler is gone")
