from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

import anyio
from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import StreamingResponse

from acquisition.errors import InputError
from server.errors import ConflictError
from server.http.masks import MASK_RESPONSES, WantedFormat, mask_response
from server.http.responses import DOWNLOAD, produces
from server.jobs.sweeps import SweepJob
from server.routes import captures, results
from server.routes.dependencies import Admitted, Scratch, Shared, Viewer
from server.schemas.captures import CubeFormat
from server.schemas.jobs import NewSweep, Sweep
from server.service import Service

router = APIRouter(tags=["sweeps"])

POLL_S = 0.02
EVENT_EVERY_S = 0.1
PROVISIONAL_EVERY_S = 0.3
KEEP_ALIVE_S = 10.0
Wait = Annotated[bool, Query(description="Answer only when the sweep has ended")]


@router.post("/sweeps", status_code=202)
async def start_sweep(
    service: Viewer,
    response: Response,
    request: NewSweep | None = None,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
    wait: Wait = False,
) -> Sweep:
    """Start a sweep. A retry with the same Idempotency-Key gives the same sweep."""
    job = await anyio.to_thread.run_sync(
        service.sweeps.start, request or NewSweep(), idempotency_key
    )
    response.headers["Location"] = f"/v1/sweeps/{job.status.id}"
    return await _status(job, wait)


@router.get("/sweeps")
async def list_sweeps(
    service: Shared, limit: Annotated[int, Query(ge=1, le=1000)] = 50
) -> list[Sweep]:
    """Newest first."""
    return service.sweeps.newest_first()[:limit]


@router.get("/sweeps/{sweep_id}")
async def get_sweep(service: Viewer, sweep_id: str, wait: Wait = False) -> Sweep:
    """Its state, progress, verdict and result."""
    return await _status(service.sweeps.get(sweep_id), wait)


@router.delete("/sweeps/{sweep_id}")
async def cancel_sweep(service: Shared, sweep_id: str) -> Sweep:
    """Cancel it, and answer when the rig is free. The frames so far are kept."""
    job = service.sweeps.get(sweep_id)
    job.cancel.set()
    return await _status(job, wait=True)


@router.get("/sweeps/{sweep_id}/mask", response_class=Response, responses=MASK_RESPONSES)
async def sweep_mask(
    service: Admitted,
    sweep_id: str,
    wanted: WantedFormat,
    provisional: Annotated[bool, Query(description="Accept a provisional mask")] = False,
) -> Response:
    """The final mask, or on request the provisional one of a running sweep."""
    job = service.sweeps.get(sweep_id)
    stream, status = job.stream, job.status
    if status.result:
        return await results.result_mask(service, status.result.id, wanted)
    if provisional and stream:
        with suppress(InputError):  # Too few bands so far.
            early = await service.work(stream.peek)
            return await service.work(
                lambda: mask_response(early.mask, wanted, early.simulated, True)
            )
    cause = status.reason or (
        "Wait for it." if status.state == "running" else "It was not classified."
    )
    raise ConflictError(f"The sweep is {status.state} and has no mask. {cause}")


@router.get("/sweeps/{sweep_id}/cube", response_class=Response, responses=DOWNLOAD)
async def sweep_cube(
    service: Admitted,
    scratch: Scratch,
    sweep_id: str,
    wanted: Annotated[CubeFormat, Query(alias="format")] = "npz",
    calibrated: bool = True,
) -> Response:
    """Its cube, as reflectance unless `calibrated` is false."""
    status = service.sweeps.get(sweep_id).status
    if status.capture_id is None:
        raise ConflictError(f"The sweep is {status.state} and has no frames.")
    return await captures.export_cube(service, scratch, status.capture_id, wanted, calibrated)


@router.get(
    "/sweeps/{sweep_id}/events",
    response_class=Response,
    responses=produces("text/event-stream"),
)
async def sweep_events(service: Viewer, sweep_id: str) -> Response:
    """Server-sent events: `progress` and a last `end` hold the sweep; `provisional` holds
    `bands`, `nm`, and `frame`, `mask` and `layer` as base64 PNG. A slow viewer skips events.
    """
    return StreamingResponse(
        _events(service, service.sweeps.get(sweep_id)), media_type="text/event-stream"
    )


async def _status(job: SweepJob, wait: bool) -> Sweep:
    while wait and job.status.state == "running":
        await anyio.sleep(POLL_S)
    return job.status


async def _events(service: Service, job: SweepJob) -> AsyncIterator[str]:
    sent_status, sent_bands, sent_at, viewed_at = None, 0, 0.0, 0.0
    while (status := job.status).state == "running":
        now = anyio.current_time()
        if status is not sent_status or now - sent_at > KEEP_ALIVE_S:
            sent_status, sent_at = status, now
            yield f"event: progress\ndata: {status.model_dump_json()}\n\n"
        if now - viewed_at > PROVISIONAL_EVERY_S:
            view = await service.view(job)
            if view and view.bands != sent_bands:
                sent_bands, viewed_at = view.bands, now
                yield f"event: provisional\ndata: {view.model_dump_json()}\n\n"
        await anyio.sleep(EVENT_EVERY_S)
    yield f"event: end\ndata: {status.model_dump_json()}\n\n"
