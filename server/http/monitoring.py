"""What Prometheus is told."""

import time
from collections import Counter

from prometheus_client import (
    CollectorRegistry,
    Gauge,
    Histogram,
    ProcessCollector,
)
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from server.jobs.sweeps import Sweeps


def registry_for(jobs: Sweeps, in_progress: Counter[str]) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    sweeps = Gauge("hypersweep_sweeps", "Sweeps by state", ["state"], registry=registry)
    for state in ("running", "completed", "cancelled", "failed"):
        sweeps.labels(state).set_function(
            lambda state=state: sum(s.state == state for s in jobs.newest_first())  # type: ignore[misc]
        )
    queued = Gauge("hypersweep_heavy_requests", "Heavy requests in progress", registry=registry)
    queued.set_function(lambda: in_progress["heavy requests"])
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
