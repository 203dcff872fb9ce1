"""Simulated files for timing every feature: tiny, usual, ten times that, and untuned shapes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

import hypersweep as hs
from benchmarks.common import FULL
from simulators.captures import fluorescence
from tests.support.studio import GRIDS, LABELS, Studio

TEN_TIMES = (3290, 4400)


@dataclass(frozen=True, eq=False)
class Kind:
    shape: tuple
    wavelengths: np.ndarray
    dtype: str = "uint16"
    interleave: str = "bsq"

    def __str__(self):
        size = f"{self.shape[0]} x {self.shape[1]} x {len(self.wavelengths)}"
        return size + " float" * (self.dtype != "uint16") + " BIP" * (self.interleave == "bip")


KINDS = {
    "tiny": Kind((33, 47), np.linspace(450, 900, 7)),
    "usual": Kind(FULL, GRIDS[91]),
    "float": Kind((1039, 1391), GRIDS[91], "float32", "bip"),
    "deep": Kind((377, 403), np.linspace(400, 1000, 826), interleave="bip"),
    "large": Kind(TEN_TIMES, GRIDS[91]),
}


def write_inputs(kind, folder):
    """raw, white and dark as ENVI, a `live` model for them, gfp.png, and normal.png."""
    studio = Studio(kind.shape, kind.wavelengths)
    raw, white, dark, view = studio.capture(500, "xenograft")
    if kind.shape == TEN_TIMES:  # A whole dark would take an upload past its limit.
        dark = hs.Cube(dark.data[:1], kind.wavelengths[:1], kind="dark", simulated=True)
    for role, cube in {"raw": raw, "white": white, "dark": dark}.items():
        write_envi(cube, Path(folder, f"{role}.hdr"), kind)
    Image.fromarray(fluorescence(view, studio.instrument)).save(folder / "gfp.png")
    Image.fromarray(view.truth == 0).save(folder / "normal.png")
    cases = Studio((104, 139), kind.wavelengths).cases(range(6), ["interface"])
    hs.train(cases, labels=LABELS, steps=300).save(folder / "model.onnx")


def write_envi(cube, path, kind):
    values = cube.data.astype(kind.dtype, copy=False)
    hs.write_cube(hs.Cube(values, cube.wavelengths, cube.info), path)
    if kind.interleave == "bip":
        np.ascontiguousarray(np.moveaxis(values, 0, -1)).tofile(path.with_suffix(".img"))
        path.write_text(path.read_text().replace("interleave = bsq", "interleave = bip"))
