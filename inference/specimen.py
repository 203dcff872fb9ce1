"""A capture as a model sees it: calibrated, on the model's wavelengths, and summed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from acquisition.arrays.lazy import TILE_VALUES, Array, CubeData, sample_grid, take_bands, tiles
from acquisition.cube import Cube, CubeInfo, Wavelengths
from acquisition.errors import BadReferenceError, InputError
from inference.calibration.formula import Calibration
from inference.calibration.references import SAMPLE_GRID, References, recorded_references
from inference.calibration.resampling import resampling
from inference.measuring.one_pass import BLOCK, Accumulator

Scale = Literal["reflectance", "arbitrary"]

# Tissue that outshines the white tile by half is glare. Data in other units gets 16 bits.
CEILINGS: dict[Scale, float] = {"reflectance": 1.5, "arbitrary": 65535.0}
MOST_SUM_BYTES = 400 * 2**20


@dataclass(frozen=True, eq=False)
class Measured:
    """What one pass leaves. `spectra` are block means, (bands, block rows, block cols)."""

    capture: "Capture"
    spectra: Array
    reasons: Array
    sums: Array
    scales: Array


class Capture:
    """`raw` holds the bands in `wavelengths`; it is None while a stream keeps no frames."""

    def __init__(
        self,
        model_nm: Wavelengths,
        cube_nm: Wavelengths,
        frame_shape: tuple[int, int],
        info: CubeInfo,
        white: Cube | None,
        dark: Cube | Array | None,
        scale: Scale,
        gain: ArrayLike | None = None,
        line_scan: bool = False,
    ) -> None:
        self.frame_shape = frame_shape
        self.scale = scale
        self.resampling = resampling(cube_nm, model_nm)
        self.wavelengths = cube_nm[self.resampling.used]
        self.info = info.for_bands(self.resampling.used)
        self.raw: CubeData | None = None
        self.references = None
        if white is not None and dark is not None:
            self.references = References(
                white, dark, self.wavelengths, frame_shape, self.info, line_scan
            )
            self.references.require_lit()
        elif white is not None or dark is not None or info.kind == "raw":
            raise BadReferenceError("Raw counts need both references. Give `white` and `dark`.")
        gains = 1.0 if gain is None else np.interp(self.wavelengths, model_nm, np.asarray(gain))
        self.calibration = Calibration(
            self.references, len(self.wavelengths), CEILINGS[scale], gains
        )

    @classmethod
    def of(
        cls,
        cube: Cube,
        white: Cube | None,
        dark: Cube | Array | None,
        model_nm: Wavelengths,
        scale: Scale | None = None,
        gain: ArrayLike | None = None,
        line_scan: bool = False,
    ) -> "Capture":
        """A whole cube. Its own scale must be `scale`, where one is given."""
        white, dark = recorded_references(cube, white, dark)
        used = resampling(cube.wavelengths, model_nm).used
        raw = take_bands(cube.data, used)
        found = scale_of(sample_grid(raw, *SAMPLE_GRID)) if white is None else "reflectance"
        capture = cls(
            model_nm,
            cube.wavelengths,
            cube.shape[1:],
            cube.info,
            white,
            dark,
            found,
            gain,
            line_scan,
        )
        require_scale(found, scale or found, cube.name or "The cube")
        if capture.references:
            capture.references.check_capture(cube.take(used))
        capture.raw = raw
        return capture

    @property
    def simulated(self) -> bool:
        return self.info.simulated or bool(self.references and self.references.simulated)

    def accumulator(self, weights: Array) -> Accumulator:
        """`weights` is (sums, model bands)."""
        pulled_back = self.resampling.pull_back(weights)
        return Accumulator(pulled_back, self.frame_shape, CEILINGS[self.scale])

    def measured(self, accumulator: Accumulator) -> Measured:
        spectra = self.resampling.apply(accumulator.blocks)
        return Measured(self, spectra, accumulator.reasons, accumulator.sums, accumulator.scales)

    def measure(self, weights: Array) -> Measured:
        accumulator = self.accumulator(weights)
        cubes = self.calibration.cubes(self._frames())
        # Counts in memory are used where they lie, so tiles would save nothing.
        is_ready = all(isinstance(cube, np.ndarray) and cube.dtype == np.uint16 for cube in cubes)
        whole = slice(0, len(self.wavelengths)), slice(0, self.frame_shape[0])
        for bands, rows in [whole] if is_ready else self.tiles():
            block = self.calibration.block(self._frames()[bands, rows], bands, rows)
            accumulator.add(block, bands, rows)
        return self.measured(accumulator)

    def measure_each(self, weights: Sequence[Array]) -> Iterator[Measured]:
        """`measure` for several sets of weights, in as few passes as memory allows."""
        bytes_per_set = 4 * max(map(len, weights)) * self.frame_shape[0] * self.frame_shape[1]
        per_pass = max(1, MOST_SUM_BYTES // bytes_per_set)
        for first in range(0, len(weights), per_pass):
            batch = weights[first : first + per_pass]
            together = self.measure(np.vstack(batch))
            for start, end in pairwise(accumulate(map(len, batch), initial=0)):
                sums, scales = together.sums[:, start:end], together.scales[start:end]
                yield replace(together, sums=sums, scales=scales)

    def tiles(self) -> Iterator[tuple[slice, slice]]:
        return tiles(*self.calibration.cubes(self._frames()), row_multiple=BLOCK)

    def reflectance(self, bands: slice, rows: slice) -> Array:
        """On the capture's own wavelengths."""
        return self.calibration.reflectance(self._frames(), bands, rows)

    def strips(self) -> Iterator[tuple[slice, Array]]:
        """Rows of whole spectra, on the model's wavelengths."""
        height, width = self.frame_shape
        step = max(1, TILE_VALUES // (len(self.wavelengths) * width))
        for top in range(0, height, step):
            rows = slice(top, min(top + step, height))
            yield rows, self.resampling.apply(self.reflectance(slice(None), rows))

    def _frames(self) -> CubeData:
        assert self.raw is not None, "only features that declare needs_frames may ask for them"
        return self.raw


def scale_of(sample: Array) -> Scale:
    values = sample[np.isfinite(sample)]
    is_reflectance = not values.size or np.quantile(values, 0.75) <= CEILINGS["reflectance"]
    return "reflectance" if is_reflectance else "arbitrary"


def require_scale(found: Scale, expected: Scale, name: str) -> None:
    if (found, expected) == ("arbitrary", "reflectance"):
        raise InputError(
            f"{name} has values far above 1, so it is not reflectance. For raw counts give "
            "`white` and `dark`; divide scaled reflectance by its factor."
        )
    if found != expected:
        raise InputError(
            f"{name} is reflectance, but the model was trained on values in other units. "
            "Give it data in the units of its training cubes."
        )
