"""TIVITA *_SpecCube.dat: three big-endian sizes, then float32 reflectance."""

import math
import struct
from pathlib import Path

import numpy as np

from acquisition.arrays.lazy import Array, LazyArray
from acquisition.cube import CubeInfo
from acquisition.files.contract import Evidence, Format, Parts
from acquisition.files.stored import ReadOptions, Stored, mapped
from acquisition.wavelengths import spaced

SIZES = struct.Struct(">3i")
CAMERA_GRID = spaced(500, 995, 5)


def recognize(path: Path, start: bytes) -> Parts | None:
    if path.suffix.lower() != ".dat" or path.is_dir():
        return None
    size = path.stat().st_size
    sizes_fit = size > SIZES.size and size == SIZES.size + 4 * math.prod(_sizes(path))
    return (path,) if sizes_fit or path.name.lower().endswith("speccube.dat") else None


def read(parts: Parts, options: ReadOptions) -> Stored:
    (path,) = parts
    stored = mapped(path, np.dtype(">f4"), _sizes(path), "xyb", SIZES.size)
    height = stored.shape[1]

    def read_mirrored(bands: slice, rows: slice) -> Array:
        """Rows are stored bottom first, against the camera's own color picture."""
        wanted = range(height)[rows]
        return stored.read(bands, slice(height - 1 - wanted[-1], height - wanted[0], wanted.step))[
            :, ::-1
        ]

    data = LazyArray(stored.shape, stored.dtype, read_mirrored, by_rows=True)
    if len(data) != len(CAMERA_GRID):
        return Stored(data, info=CubeInfo(kind="reflectance"))
    notes = {"wavelength source": "the camera's nominal grid; the file stores none"}
    return Stored(
        data, CAMERA_GRID, CubeInfo(kind="reflectance"), notes=notes, has_nominal_wavelengths=True
    )


def _sizes(path: Path) -> tuple[int, ...]:
    with path.open("rb") as file:
        return SIZES.unpack(file.read(SIZES.size))


TIVITA = Format("TIVITA", {Evidence.RESEMBLANCE: recognize}, read)
