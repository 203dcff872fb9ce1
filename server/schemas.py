"""What the service accepts and returns. The client shares these types."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from acquisition.cube import Role
from acquisition.store.captures import CaptureRecord, State
from acquisition.sweeps.request import SweepRequest
from acquisition.verdict import Finding

LARGEST_PAGE = 200
Coordinate = Annotated[float, Field(ge=-1e5, le=1e5), AfterValidator(lambda at: round(at, 2))]
Point = Annotated[tuple[Coordinate, Coordinate], Field(description="x, y in pixels")]
Polygon = Annotated[list[Point], Field(min_length=3, max_length=1000)]
MaskFormat = Literal["png", "npy", "rle", "geojson"]
CubeFormat = Literal["npz", "ome.tif"]


class Body(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Problem(BaseModel):
    """RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str


class Health(BaseModel):
    status: str


class ServiceInfo(BaseModel):
    version: str
    has_rig: bool
    max_upload_bytes: int


class NormalSample(Body):
    """A patient's known-normal tissue: a whole capture, or the polygons drawn on it."""

    capture_id: str
    polygons: list[Polygon] = Field([], max_length=100)


class Classification(Body):
    model_id: str | None = Field(None, description="By default the active model")
    normal: NormalSample | None = None


class NewSweep(SweepRequest, Classification):
    classify: bool = Field(True, description="Use the model, if any, for bands and a mask")


class ModelIdentity(BaseModel):
    method: str
    sha256: str
    trained_on_simulated_data: bool
    as_published: bool
    adapted_to_patient: bool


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


class Reference(BaseModel):
    capture_id: str
    age_s: float
    fresh: bool
    bands: int
    range_nm: tuple[float, float]


class RigStatus(BaseModel):
    simulated: bool
    connected: bool
    devices: dict[str, str]
    range_nm: tuple[float, float]
    shape: tuple[int, int]
    saturation: int
    has_shutter: bool
    running_sweep: str | None
    references: dict[Role, Reference]


class PreviewRequest(Body):
    nm: float = Field(ge=1, le=30_000)
    exposure_ms: float | None = Field(None, gt=0, description="By default the newest white's")


class Preview(BaseModel):
    simulated: bool
    nm: float
    exposure_ms: float
    image: str = Field(description="Base64 PNG, linear up to saturation; saturated is magenta")
    histogram: list[int] = Field(description="64 bins from 0 to saturation")
    saturated_share: float
    focus: float = Field(description="Fine contrast; turn the lens until it peaks")


class Capture(CaptureRecord):
    results: list[str] = Field(description="Result IDs, newest first")
    labelled: bool


class CapturePage(BaseModel):
    captures: list[Capture]
    next: str | None = Field(description="Pass as `before` for the next page")


class Outline(Body):
    label: Literal["tumor", "normal"]
    points: Polygon


class Labels(Body):
    outlines: list[Outline] = Field(max_length=500)


class SpectrumRequest(Body):
    points: list[Point] = Field(min_length=1, max_length=1000, description="A point or a polygon")


class Spectrum(BaseModel):
    """Over 5 x 5 pixel blocks. Null where no block has a valid value."""

    simulated: bool
    blocks: int
    wavelengths: list[float]
    mean: list[float | None]
    sd: list[float | None]


class ModelEntry(ModelIdentity):
    id: str
    active: bool
    wavelengths: list[float]
    threshold: float
    training_patients: int


class ModelChoice(Body):
    id: str


class StreamStatus(BaseModel):
    id: str
    simulated: bool
    missing: list[float] = Field(description="Wavelengths that are still needed")
