"""Asking for a classification, and what it gives."""

from typing import Literal

from pydantic import BaseModel, Field

from server.schemas.base import Body, Polygon
from server.schemas.models import ModelIdentity

MaskFormat = Literal["png", "npy", "rle", "geojson"]


class NormalSample(Body):
    """A patient's known-normal tissue: a whole capture, or the polygons drawn on it."""

    capture_id: str
    polygons: list[Polygon] = Field([], max_length=100)


class Classification(Body):
    model_id: str | None = Field(None, description="By default the active model")
    normal: NormalSample | None = None


class TumorRegion(BaseModel):
    area_px: int
    area_mm2: float | None
    center_row: float
    center_col: float


class RunLengths(BaseModel):
    """Row by row: `values[i]` repeats `lengths[i]` times. 0 normal, 1 tumor, 2 not assessed."""

    shape: tuple[int, int]
    values: list[int]
    lengths: list[int]
    simulated: bool
    provisional: bool


class Summary(BaseModel):
    format_version: int
    notice: str
    simulated: bool
    provisional: bool
    subject: str | None
    specimen: str | None
    shape: tuple[int, int]
    pixel_size_mm: float | None
    threshold: float
    normal_share: float
    tumor_share: float
    not_assessed_share: float
    not_assessed_reasons: dict[str, float]
    tumor_area_mm2: float | None
    regions: list[TumorRegion]
    model: ModelIdentity
    stage_ms: dict[str, float]


class StoredResult(Summary):
    id: str
    capture_id: str


class Classified(Summary):
    mask: RunLengths


class StreamStatus(BaseModel):
    id: str
    simulated: bool
    missing: list[float] = Field(description="Wavelengths that are still needed")
