"""Reading and calibrating files, and the memory that `classify` needs for them."""

import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import spectral

import hypersweep as hs
from benchmarks import peers
from benchmarks.common import FULL, best_ms, model, ms, peak_mb, table, times
from tests.support.studio import GRIDS, Studio

ROLES = ("raw", "white", "dark")


def spectral_python(paths):
    """Its fastest way that we found: memory maps, with no `load`."""
    return peers.numpy_reflectance(
        *(spectral.envi.open(path).open_memmap(interleave="source") for path in paths)
    )


def files():
    cubes = Studio(FULL, GRIDS[251]).capture(500)[:3]
    rows = []
    for interleave in ("bsq", "bil", "bip"):
        with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
            folder = Path(name)
            paths = [folder / f"{role}.hdr" for role in ROLES]
            for cube, path in zip(cubes, paths, strict=True):
                metadata = {
                    "wavelength": cube.wavelengths.tolist(),
                    "description": "SIMULATED DATA",
                }
                spectral.envi.save_image(
                    str(path),
                    np.moveaxis(cube.data, 0, -1),
                    interleave=interleave,
                    metadata=metadata,
                )
            os.sync()
            theirs = best_ms(spectral_python, 2, lambda p=paths: [p])
            ours = best_ms(lambda p=paths: hs.calibrate(*map(hs.read_cube, p)), 2)
            batch = [folder / f"copy{number}.hdr" for number in range(10)]
            for copy in batch:
                for suffix in (".hdr", ".img"):
                    copy.with_suffix(suffix).hardlink_to(paths[0].with_suffix(suffix))
            model("live", 251, steps=300).save(folder / "model.onnx")
            shared = [
                "--white",
                paths[1],
                "--dark",
                paths[2],
                "--model",
                folder / "model.onnx",
                "-o",
            ]
            one = peak_mb("classify", paths[0], *shared, folder / "mask.png")
            ten = peak_mb("classify", *batch, *shared, folder / "results")
            rows.append(
                [
                    interleave,
                    ms(theirs),
                    ms(ours),
                    times(theirs / ours),
                    f"{one:.0f} MB",
                    f"{ten:.0f} MB",
                ]
            )
    header = ["1040 x 1392 x 251", "Spectral Python and NumPy", "Ours", "Ratio"]
    return table([*header, "`classify` peak", "Batch of ten"], rows)
