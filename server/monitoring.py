"""Liveness, readiness and Prometheus metrics."""

import time

from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from server.encoding import produces
from server.problems import DOCUMENTED
from server.schemas import Health
from server.state import Service, Shared

router = APIRouter(tags=["monitoring"])
guarded_router = APIRouter(tags=["monitoring"])


@router.get("/healthz")
async def alive() -> Health:
    """The process answers. No token is needed."""
    return Health(status="ok")


@router.get("/readyz", responses={503: DOCUMENTED[503]})
async def ready(service: Shared) -> Health:
    """It is warmed up, and has a model or a rig to work with. No token is needed."""
    if not (service.library.active or service.rig):
        raise HTTPException(503, "The service has neither a model nor a rig.", {"Retry-After": "5"})
    return Health(status="ready")


@guarded_router.get("/metrics", response_class=Response, responses=produces("text/plain"))
def metrics(request: Request) -> Response:
    """Request times and counts, sweeps by state, the queue, and memory."""
    return Response(generate_latest(request.app.state.metrics), media_type=CONTENT_TYPE_LATEST)


def registry_for(service: Service) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    sweeps = Gauge("hypersweep_sweeps", "Sweeps by state", ["state"], registry=registry)
    for state in ("running", "completed", "cancelled", "failed"):
        sweeps.labels(state).set_function(
            lambda state=state: sum(s.state == state for s in service.jobs.newest_first())  # type: ignore[misc]
        )
    queued = Gauge("hypersweep_heavy_requests", "Heavy requests in progress", registry=registry)
    queued.set_function(lambda: service.in_progress["heavy requests"])
    return registry


class Timing:
    """Labels hold the endpoint's name and never the path, which clients choose."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._seconds = Histogram(
            "hypersweep_request_seconds",
            "Time to the response's start",
            ["endpoint", "status"],
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def timing(message: Message) -> None:
            if message["type"] == "http.response.start":
                endpoint = getattr(scope.get("endpoint"), "__name__", "none")
                self._seconds.labels(endpoint, message["status"]).observe(
                    time.perf_counter() - started
                )
            await send(message)

        await self._app(scope, receive, timing)
