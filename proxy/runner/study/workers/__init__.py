"""Where a study's orders are carried out: on this machine (`local`), or on a Dask `cluster`.

Either way an order is pickled and handed to the `server` of its machine, which forks a process for it.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from proxy.base.errors import SettingsError
from proxy.runner.study.workers.errands import Workers
from proxy.runner.study.workers.local import LocalWorkers


@contextmanager
def workers_at(cluster: str | None) -> Iterator[Workers]:
    with closing(LocalWorkers() if cluster is None else _cluster_at(cluster)) as workers:
        yield workers


def _cluster_at(address: str) -> Workers:
    try:
        from proxy.runner.study.workers.cluster import ClusterWorkers
    except ModuleNotFoundError:
        raise SettingsError("--cluster needs Dask; install shimtap with the extra `dask`") from None
    return ClusterWorkers(address)
