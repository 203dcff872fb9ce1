"""Long work: what starts it, and where it stands."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from acquisition.store.record import State
from acquisition.sweeps.request import SweepRequest
from acquisition.verdict import Finding
from server.schemas.results import Classification, StoredResult


class NewSweep(SweepRequest, Classification):
    classify: bool = Field(True, description="Use the model, if any, for bands and a mask")


class Sweep(BaseModel):
    """A job. `task`, `done` and `total` are its progress."""

    format_version: Literal[1] = 1
    id: str
    state: State = "running"
    reason: str | None = None
    simulated: bool
    request: NewSweep
    created_at: datetime
    estimated_seconds: float
    task: str = "Starting"
    done: int = 0
    total: int = 1
    capture_id: str | None = None
    verdict: list[Finding] = []
    result: StoredResult | None = None
    idempotency_hash: str | None = None


class Provisional(BaseModel):
    """Pictures are base64 PNG. `mask` is paletted; `layer` is for laying over `frame`."""

    provisional: Literal[True] = True
    simulated: bool
    bands: int
    nm: float
    frame: str
    mask: str | None
    layer: str | None
