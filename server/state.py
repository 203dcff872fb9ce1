"""Everything that the endpoints share, and the bounded queue for heavy work."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, TypeVar

import anyio
from fastapi import Depends, Request

from acquisition.disk import storage_errors
from acquisition.rig.rig import Rig
from inference.calibration.formula import load_block_kernels
from inference.models.model import Model
from inference.stream import Stream
from server.archive import Archive
from server.jobs import Job, Jobs
from server.library import Library
from server.problems import too_busy
from server.schemas import Provisional
from server.settings import Settings
from server.uploads import Spool
from server.views import ProvisionalViews

R = TypeVar("R")


@dataclass
class OpenStream:
    stream: Stream
    simulated: bool
    used_at: float = field(default_factory=time.monotonic)


class Service:
    def __init__(self, settings: Settings, rig: Rig | None, model: Model | None) -> None:
        self.settings, self.limits = settings, settings.limits
        with storage_errors(settings.data):
            self.archive = Archive(settings.data)
            self.library = Library(settings.data / "models")
            if model:
                self.library.choose(self.library.add(model))
            elif self.library.active:
                self.library.get(None).warm_up()
            self.jobs = Jobs(settings.data / "sweeps", rig, self.archive, self.library)
            self.spool = Spool(settings.data / "uploads", self.limits)
        load_block_kernels()  # Pictures and spectra need them even without a model.
        self.rig = rig
        self._views, self._viewing = ProvisionalViews(), anyio.CapacityLimiter(1)
        self.streams: dict[str, OpenStream] = {}
        self.in_progress: Counter[str] = Counter()
        self._workers = anyio.CapacityLimiter(self.limits.working)

    @contextmanager
    def place_among(self, kind: str, most: int) -> Iterator[None]:
        """Only the event loop calls this, so the count needs no lock."""
        if self.in_progress[kind] >= most:
            raise too_busy(f"The service has {most} {kind} in progress, which is its limit.")
        self.in_progress[kind] += 1
        try:
            yield
        finally:
            self.in_progress[kind] -= 1

    async def work(self, function: Callable[[], R]) -> R:
        """Run it off the event loop, when one of the few workers is free."""
        return await anyio.to_thread.run_sync(function, limiter=self._workers)

    async def view(self, job: Job) -> Provisional | None:
        return await anyio.to_thread.run_sync(self._views.of, job, limiter=self._viewing)

    def close(self) -> None:
        self.jobs.close()
        self.spool.close()


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Shared = Annotated[Service, Depends(_service)]


async def _admitted(service: Shared) -> AsyncIterator[Service]:
    with service.place_among("heavy requests", service.limits.admitted):
        yield service


async def _viewer(service: Shared) -> AsyncIterator[Service]:
    with service.place_among("viewers", service.limits.viewers):
        yield service


# The service, for a request that holds a place in the queue until its response has been sent.
Admitted = Annotated[Service, Depends(_admitted)]
Viewer = Annotated[Service, Depends(_viewer)]


async def _scratch(service: Admitted) -> AsyncIterator[Path]:
    async with service.spool.scratch() as folder:
        yield folder


Scratch = Annotated[Path, Depends(_scratch)]
