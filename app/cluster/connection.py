"""A connection to a scheduler, which outlasts the cluster's outages."""

import logging
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any

from distributed import Client, Future, KilledWorker

from tracegrade.cluster.tasks import Errand, other_version
from tracegrade.config import Suites
from tracegrade.pipeline.crew import (
    Crew,
    CrewUnavailableError,
    Item,
    Result,
    WorkerDiedError,
    do_part,
    in_parts,
    sources_of,
)
from tracegrade.warehouse.rows import evaluator_version

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 5
_LOOK_SECONDS = 1
_PARTS_A_WORKER = 2


class Cluster(Crew):
    """`patience` is how many seconds it waits for a cluster that has no workers."""

    def __init__(self, address: str, patience: float) -> None:
        self.address, self._patience = address, patience
        self._client: Client | None = None
        self._checked: set[str] = set()
        # Its reconnection attempts come with tracebacks, and what matters is reported here.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)

    def close(self) -> None:
        if self._client:
            with suppress(OSError, TimeoutError, CancelledError):
                self._client.close(_CONNECT_SECONDS)
        self._client, self._checked = None, set()

    def get_ready(self) -> None:
        with self.connected():
            self._await_workers()

    @contextmanager
    def connected(self) -> Iterator[Client]:
        """Turns Dask's failures into the pipeline's."""
        try:
            if self._client and self._client.status != "running":
                self.close()
            self._client = self._client or self._connect()
            yield self._client
        except KilledWorker as error:
            raise WorkerDiedError(f"{error.allowed_failures + 1} workers died on a task") from None
        except (OSError, CancelledError) as error:
            if isinstance(error, OSError) and error.filename:
                raise
            self.close()
            raise self._unreachable() from None

    def map(
        self, step: Callable[[Suites, Item], Result], suites: Suites, items: Sequence[Item]
    ) -> list[Result]:
        if not items:
            return []
        errand = Errand.of(partial(do_part, step, sources_of(suites)))
        with self.connected() as client:
            # As bytes, or Dask would search every value in them for its own objects.
            parts = [*map(pickle.dumps, in_parts(items, len(self._checked) * _PARTS_A_WORKER or 1))]
            futures = client.map(errand.on_pickled, parts, pure=False, key="tracegrade-grade")
            return [result for future in futures for result in pickle.loads(self.result(future))]

    def result(self, future: Future[Any]) -> Any:
        """For use while connected."""
        while not future.done():
            try:
                future.exception(_LOOK_SECONDS)
            except TimeoutError:
                self._await_workers()
        if future.status == "error":
            # A worker that has just joined may be unable even to read its task.
            self._await_workers()
        return future.result(self._patience + 60)

    def _connect(self) -> Client:
        try:
            return Client(self.address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (ValueError, TypeError, RuntimeError) as error:
            raise CrewUnavailableError(
                f"cannot use the scheduler {self.address}: {error}"
            ) from None

    def _await_workers(self) -> None:
        client, began, has_warned = self._client, time.monotonic(), False
        while True:
            if not client or client.status != "running":
                raise ConnectionError
            if workers := set(client.nthreads(callback_timeout=_CONNECT_SECONDS)):
                break
            if (waited := time.monotonic() - began) >= self._patience:
                raise CrewUnavailableError(f"the scheduler at {self.address} has no workers")
            if waited > _CONNECT_SECONDS and not has_warned:
                has_warned = True
                log.warning("waiting for a worker to join %s", self.address)
            time.sleep(_LOOK_SECONDS / 4)
        self._checked &= workers
        if new := sorted(workers - self._checked):
            # A function of Python's own, which a worker has whatever else it lacks.
            found = client.run(version, "tracegrade", workers=new, on_error="return")
            for worker, theirs in found.items():
                if theirs == evaluator_version():
                    self._checked.add(worker)
                elif not isinstance(theirs, OSError):
                    theirs = theirs if isinstance(theirs, str) else None
                    raise other_version(f"the worker {worker}", theirs, evaluator_version())

    def _unreachable(self) -> CrewUnavailableError:
        return CrewUnavailableError(f"cannot reach the Dask scheduler at {self.address}")
