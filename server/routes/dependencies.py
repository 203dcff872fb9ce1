"""What an endpoint asks for: the service, a place in one of its queues, a scratch folder."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from server.service import Service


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
