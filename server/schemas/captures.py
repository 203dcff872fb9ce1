"""Stored captures, their labels and their spectra."""

from typing import Literal

from pydantic import BaseModel, Field

from acquisition.store.record import CaptureRecord
from server.schemas.base import Body, Point, Polygon

LARGEST_PAGE = 200
CubeFormat = Literal["npz", "ome.tif"]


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
