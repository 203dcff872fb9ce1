"""Where cubes and folds are worked on: this machine's cores, or a Dask cluster."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from threadpoolctl import threadpool_limits

from acquisition.arrays.threads import cores
from acquisition.errors import InputError
from acquisition.progress import Progress

R = TypeVar("R")
CONNECT_TIMEOUT_S = 10


class Workers(ExitStack):
    """Threads suffice locally: the kernels, libsvm, onnxruntime and torch all release the GIL."""

    def __init__(self, scheduler: str | None, progress: Progress) -> None:
        super().__init__()
        self._scheduler, self._progress = scheduler, progress

    def __enter__(self) -> Self:
        # The cores are taken by whole tasks; BLAS's own threads would only spin against them.
        self.enter_context(threadpool_limits(1, "blas"))
        self._executor = (
            self._connect(self._scheduler) if self._scheduler else ThreadPoolExecutor(cores())
        )
        self.callback(self._executor.shutdown)
        return self

    def map(self, task: str, work: Callable[..., R], calls: Sequence[tuple[Any, ...]]) -> list[R]:
        """`work(*call)` for each call, in order."""
        self._progress(task, 0, len(calls))
        futures = [self._executor.submit(work, *call) for call in calls]
        try:
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                self._progress(task, done, len(calls))
        finally:
            for future in futures:
                future.cancel()
        return [future.result() for future in futures]

    def _connect(self, address: str) -> Executor:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                "`scheduler` needs Dask. Install the 'cluster' extra (in the project's folder: "
                'pip install ".[cluster]").'
            ) from None
        try:
            client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
            self.enter_context(client)
            client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_S)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler with a worker answers at {address} ({error}). "
                "Start `dask scheduler` and `dask worker`, or leave out `scheduler`."
            ) from None
        executor: Executor = client.get_executor(pure=False)
        return executor
